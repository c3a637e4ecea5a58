//go:build linux

package watch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// torchFile is a zip file as torch.save makes it, whose pickle holds a number under a key.
func torchFile(key string, number int) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	member, _ := archive.CreateHeader(&zip.FileHeader{Name: "archive/data.pkl"}) // A buffer takes anything.
	fmt.Fprintf(member, "\x80\x02}q\x00X%s%sq\x01K%cs.", binary.LittleEndian.AppendUint32(nil, uint32(len(key))), key, number)
	_ = archive.Close()
	return out.String()
}

func tensors(step int) string { return torchFile("step", step) }

// zip64 adds the two records that PyTorch puts before the last of each archive, however small.
func zip64(archive string) string {
	const endBytes = 22
	body, end := []byte(archive[:len(archive)-endBytes]), []byte(archive[len(archive)-endBytes:])
	order := binary.LittleEndian
	count, size, start := uint64(order.Uint16(end[10:])), uint64(order.Uint32(end[12:])), uint64(order.Uint32(end[16:]))
	records, _ := binary.Append(nil, order, struct { // Its fields are of fixed size.
		Magic                     uint32
		Length                    uint64
		Versions                  [3]uint32
		Count, Total, Size, Start uint64
		SecondMagic, Disk         uint32
		At                        uint64
		Disks                     uint32
	}{0x06064b50, 44, [3]uint32{}, count, count, size, start, 0x07064b50, 0, uint64(len(body)), 1})
	return string(slices.Concat(body, records, end))
}

func TestAFileOfSeveralTorchSavesIsWholeWithItsLast(t *testing.T) {
	one := zip64(tensors(1))
	for content, want := range map[string]bool{one: true, one + one: true, one + one[:len(one)/2] + strings.Repeat("w", 1<<17): false} {
		assert.Equal(t, want, wholeTorch(strings.NewReader(content), int64(len(content))), "%d bytes", len(content))
	}
}

func safetensorsFile(step int) string {
	header := `{"__metadata__":{"format":"pt"},"w":{"dtype":"U8","shape":[200],"data_offsets":[0,200]}}`
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + strings.Repeat(fmt.Sprint(step%10), 200)
}

// recipe is one checkpoint, as its framework writes it.
type recipe struct {
	script script
	// files is what a resume needs, and resume is the path that it is given.
	files  map[string]string
	resume string
}

func (v *recipe) then(more script) *recipe {
	v.script = append(v.script, more...)
	return v
}

func (v *recipe) needs(name, content string) *recipe {
	v.files[name] = content
	return v
}

func (v *recipe) write(name, content string) *recipe {
	return v.needs(name, content).then(write(name, content))
}

// replace writes a file under another name first.
func (v *recipe) replace(name, content string) *recipe {
	return v.needs(name, content).then(write(name+".tmp", content)).then(rename(name+".tmp", name))
}

func saveOf(resume string) *recipe { return &recipe{files: map[string]string{}, resume: resume} }

func saveIn(dir string) *recipe { return saveOf(dir).then(mkdir(dir)) }

func trainerSave(step int) *recipe {
	dir := fmt.Sprintf("run-7b/checkpoint-%d", step)
	return saveIn(dir).write(dir+"/config.json", "{}").
		write(dir+"/model-00001-of-00002.safetensors", safetensorsFile(step)).
		write(dir+"/model-00002-of-00002.safetensors", safetensorsFile(step)).
		write(dir+"/model.safetensors.index.json", `{"weight_map":{"a":"model-00001-of-00002.safetensors","b":"model-00002-of-00002.safetensors"}}`).
		write(dir+"/training_args.bin", torchFile("num_processes", 2)).
		write(dir+"/optimizer.pt", tensors(step)).write(dir+"/scheduler.pt", tensors(step)).write(dir+"/rng_state_0.pth", tensors(step)).
		write(dir+"/trainer_state.json", fmt.Sprintf(`{"global_step": %d, "log_history": [{"grad_norm": NaN, "loss": -Infinity}]}`, step)).
		write(dir+"/rng_state_1.pth", tensors(step))
}

func (v *recipe) distributed(dir string, step int) *recipe {
	return v.write(dir+"/__0_0.distcp", zip64(tensors(step))+zip64(tensors(step))+"other bytes").write(dir+"/__1_0.distcp", tensors(step)).
		replace(dir+"/.metadata", fmt.Sprint("__0_0.distcp __1_0.distcp ", step, "."))
}

func (v *recipe) deepSpeed(parent string, step int) *recipe {
	tag := fmt.Sprint("global_step", step)
	dir := filepath.Join(parent, tag)
	return v.then(mkdir(dir)).write(dir+"/mp_rank_00_model_states.pt", torchFile("dp_world_size", 2)).
		write(dir+"/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", tensors(step)).write(filepath.Join(parent, "latest"), tag).
		write(dir+"/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt", tensors(step))
}

func accelerateSave(step int) *recipe {
	return accelerateIn(fmt.Sprint("checkpoints/checkpoint_", step), step)
}

func accelerateIn(dir string, step int) *recipe {
	return saveIn(dir).write(dir+"/model.safetensors", safetensorsFile(step)).write(dir+"/optimizer.bin", tensors(step)).
		write(dir+"/scheduler.bin", tensors(step)).write(dir+"/random_states_0.pkl", tensors(step))
}

func epochFile(step int) string {
	return fmt.Sprintf("version_0/checkpoints/epoch=0-step=%d.ckpt", step)
}

const lastFile = "version_0/checkpoints/last.ckpt"

// framework gives the write order of one way to save.
type framework struct {
	layout string
	save   func(step int) *recipe
}

var frameworks = map[string]framework{
	"Trainer": {layoutTrainer, trainerSave},
	"Trainer after SIGTERM": {layoutTrainer, func(step int) *recipe {
		v := trainerSave(step)
		sentinel := v.resume + "/" + trainerIncomplete
		v.script = append(append(mkdir(v.resume), write(sentinel, "wait")...), v.script...)
		return v.then(unlink(sentinel))
	}},
	"Trainer with DeepSpeed": {layoutTrainer, func(step int) *recipe {
		dir := fmt.Sprint("checkpoint-", step)
		return saveIn(dir).deepSpeed(dir, step).write(dir+"/trainer_state.json", fmt.Sprintf(`{"global_step": %d}`, step))
	}},
	"Trainer with FSDP": {layoutTrainer, func(step int) *recipe {
		dir := fmt.Sprint("checkpoint-", step)
		return saveIn(dir).then(mkdir(dir+"/pytorch_model_fsdp_0")).distributed(dir+"/pytorch_model_fsdp_0", step).
			then(mkdir(dir+"/optimizer_0")).distributed(dir+"/optimizer_0", step).
			write(dir+"/trainer_state.json", fmt.Sprintf(`{"global_step": %d}`, step))
	}},
	"DCP": {layoutDistributed, func(step int) *recipe {
		dir := fmt.Sprint("step-", step)
		return saveIn(dir).distributed(dir, step)
	}},
	"DCP in place": {layoutDistributed, func(step int) *recipe { return saveIn("state").distributed("state", step) }},
	"DeepSpeed":    {layoutDeepSpeed, func(step int) *recipe { return saveOf("run").deepSpeed("run", step) }},
	"Orbax": {layoutOrbax, func(step int) *recipe {
		dir := fmt.Sprint(step)
		temporary := dir + ".orbax-checkpoint-tmp-0"
		v := saveOf(dir).then(mkdir(temporary + "/state"))
		for _, name := range []string{"_CHECKPOINT_METADATA", "state/manifest.ocdbt", "commit_success.txt"} {
			v.needs(dir+"/"+name, name+dir).then(write(temporary+"/"+name, name+dir))
		}
		return v.then(rename(temporary, dir))
	}},
	"Lightning across file systems": {layoutLightning, func(step int) *recipe {
		return saveOf(epochFile(step)).then(mkdir(filepath.Dir(lastFile))).write(epochFile(step), tensors(step))
	}},
	"Lightning with a link": {layoutLightning, func(step int) *recipe {
		return saveOf(epochFile(step)).then(mkdir(filepath.Dir(lastFile))).replace(epochFile(step), tensors(step)).
			then(symlink(lastFile, filepath.Base(epochFile(step))))
	}},
	"torch.save": {"torch", func(step int) *recipe {
		name := fmt.Sprintf("model_%d.pt", step)
		return saveOf(name).write(name, tensors(step))
	}},
	"torch.save in place":   {"torch", func(step int) *recipe { return saveOf("ckpt.pt").write("ckpt.pt", tensors(step)) }},
	"torch.save and rename": {"torch", func(step int) *recipe { return saveOf("ckpt.pt").replace("ckpt.pt", tensors(step)) }},
	"safetensors": {"safetensors", func(step int) *recipe {
		name := fmt.Sprintf("step-%d.safetensors", step)
		return saveOf(name).write(name, safetensorsFile(step))
	}},
	"Accelerate":          {layoutAccelerate, accelerateSave},
	"Accelerate in place": {layoutAccelerate, func(step int) *recipe { return accelerateIn("state", step) }},
	"numbered directories": {layoutUnknown, func(step int) *recipe {
		dir := fmt.Sprint("checkpoint_", step)
		return saveIn(dir).write(dir+"/model.safetensors", safetensorsFile(step)).write(dir+"/optimizer.bin", tensors(step)).
			write(dir+"/seeds", fmt.Sprint("seed ", step))
	}},
	"numbered directories of DCP parts": {layoutUnknown, func(step int) *recipe {
		dir := fmt.Sprint("step-", step)
		return saveIn(dir).then(mkdir(dir+"/model")).distributed(dir+"/model", step).then(mkdir(dir+"/optim")).distributed(dir+"/optim", step)
	}},
}

// timm saves every epoch as last.pth.tar, and gives it a numbered name too only if it is among the best.
func TestALastCheckpointNeedsNoNumberedCopy(t *testing.T) {
	link := func(name string) script {
		return slices.Concat(unlink(name), script{func(j *job) { require.NoError(j.t, os.Link(j.path("run/last.pth.tar"), j.path(name))) }})
	}
	stories(t, map[string]time.Duration{"short epochs": 3 * time.Second, "long epochs": 5 * time.Minute}, func(t *testing.T, j *job, epochTime time.Duration) {
		j.play(files("run/args.yaml"))
		for epoch, isGood := range []bool{true, true, true, false, false, true, false} {
			j.play(appendTo("run/summary.csv", fmt.Sprintln(epoch)), write("run/tmp.pth.tar", tensors(epoch)), unlink("run/last.pth.tar"), rename("run/tmp.pth.tar", "run/last.pth.tar"))
			if isGood {
				j.play(unlink(fmt.Sprintf("run/checkpoint-%d.pth.tar", epoch-2)), link(fmt.Sprintf("run/checkpoint-%d.pth.tar", epoch)), link("run/model_best.pth.tar"))
			}
			next := j.wait(epochTime).resume()
			require.Equal(t, j.contents(), next.contents(), "epoch %d", epoch)
			require.Equal(t, "run/last.pth.tar", next.restored.Resume, "epoch %d", epoch)
		}
	})
}

// timm also writes the same previews in each epoch, the first right after the save.
func TestPreviewsHoldNoCheckpointBack(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		work := func(epoch, batches int) {
			for batch := range batches {
				j.play(write(fmt.Sprintf("batch-%d.jpg", batch), fmt.Sprint("\x00", epoch))).wait(time.Second)
			}
		}
		for epoch := range 5 {
			work(epoch, 4)
			j.play(replace("last.pt", tensors(epoch)))
		}
		work(5, 2)
		assert.Equal(t, tensors(4), j.resume().contents()["last.pt"])
	})
}
