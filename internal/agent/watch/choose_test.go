//go:build linux

package watch

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/protocol"
)

var later = script{func(j *job) { j.rest() }}

func TestAllComesBackAndTheNewestCheckpointIsNamed(t *testing.T) {
	type yield struct {
		job            script
		layout, resume string
	}
	larger := torchFile(strings.Repeat("optimizer", 50), 1)
	stories(t, map[string]yield{
		"a file among settings, logs and results": {
			files("config.json", "last.pt", "best.pt", "metrics.csv", "samples/step-1/a.png", out+"rows.jsonl"), "torch", "last.pt",
		},
		"last.pt beside the numbered ones": {files("last.pt", "epoch1.pt"), "torch", "last.pt"},
		"a number makes no series":         {files("run1/resnet50.pt"), "torch", "run1/resnet50.pt"},
		"predictions are no checkpoint":    {files("ckpt.pt", "eval/step_1/p.json", "eval/step_2/p.json"), "torch", "ckpt.pt"},
		"Lightning's copy":                 {files("last.ckpt", "epoch=1.ckpt"), layoutLightning, "last.ckpt"},
		"Lightning's link":                 {append(files("epoch=1.ckpt"), symlink("last.ckpt", "epoch=1.ckpt")...), layoutLightning, "epoch=1.ckpt"},
		"Lightning's newest run":           {files("version_0/a.ckpt", "version_1/a.ckpt"), layoutLightning, "version_1/a.ckpt"},
		"two files":                        {files("out/model.pt", "out/optim.pt"), layoutUnknown, "out"},
		"a file and its counter":           {files("model.pt", "step.txt"), layoutUnknown, "model.pt"},
		"two numbered files":               {files("model_1.pt", "optim_1.pt", "model_2.pt", "optim_2.pt"), layoutUnknown, "."},
		"a directory for each run":         {files("run_1/ckpt.pt", "run_2/ckpt.pt"), "torch", "run_2/ckpt.pt"},
		"runs named by their start":        {files("out/09-00-00/ckpt.pt", "out/10-30-00/ckpt.pt"), "torch", "out/10-30-00/ckpt.pt"},
		"a file for each rank":             {files("rank0.pt", "rank1.pt"), layoutUnknown, "."},
		"a directory for each rank":        {files("rank0/a.pt", "rank1/a.pt"), layoutUnknown, "."},
		"parts in two directories":         {files("model/a.pt", "optim/a.pt"), layoutUnknown, "."},
		"numbered pickles":                 {files("s-9.pkl", "s-10.pkl", "s-11.pkl"), layoutUnknown, "s-11.pkl"},
		"one numbered directory":           {files("step-1/state.pt"), layoutUnknown, "step-1"},
		"rows":                             {files("predictions.jsonl"), layoutUnknown, "."},
		"anything else":                    {slices.Concat(files("state.json", "train.log"), mkdir("empty"), mkdir(out+"plots")), layoutUnknown, "."},
		"odd names":                        {files("a b\n/-é*.pt"), "torch", "a b\n/-é*.pt"},
		"a temperature in its name":        {files("model_temp_0.07.pt"), "torch", "model_temp_0.07.pt"},
		"the best alone":                   {files("best.pt"), "torch", "best.pt"},
		"no extension":                     {write("weights", tensors(1)), "torch", "weights"},
		"a file under another name":        {slices.Concat(files("step-1.pt", "step-2.pt"), later, files("interrupted.pt")), "torch", "interrupted.pt"},
		"a directory under another name":   {slices.Concat(files("step-1/a.pt", "step-2/a.pt"), later, files("sigterm/a.pt")), layoutUnknown, "sigterm"},
		"an export is no checkpoint":       {slices.Concat(write("step-1.pt", larger), later, files("model.pt")), "torch", "step-1.pt"},
		"a file that waits for its name":   {files("ckpt.pt", "ckpt.pt.tmp"), "torch", "ckpt.pt"},
		"Trainer's export and notes": {
			slices.Concat(trainerSave(1).script, trainerSave(2).script, later, write("run-7b/model.safetensors", safetensorsFile(3)), files("run-7b/checkpoint-1/scores")),
			layoutTrainer, "run-7b/checkpoint-2",
		},
		"settings and logs alone": {files("config.json", "tokenizer.json", "hparams.yaml", "runs/events.out.tfevents.1"), protocol.LayoutNone, ""},
		"a tracker's folder":      {files("wandb/run-1/run-1.wandb", "wandb/run-1/files/requirements.txt"), protocol.LayoutNone, ""},
	}, func(t *testing.T, j *job, c yield) {
		next := j.play(c.job).rest().resume()
		assert.Equal(t, j.contents(), next.contents())
		assert.Equal(t, c.resume, next.restored.Resume)
		assert.Equal(t, c.layout, j.announced[0].Layout)
		assert.Empty(t, j.warnings)
		assert.Empty(t, next.rest().preempt().saved(), "what was restored is not saved again")
	})
}

func TestAParentsNameDecidesNothing(t *testing.T) {
	parents := map[string]string{}
	for _, name := range strings.Fields("simclr_temp_0.07 tmp logs wandb mlruns partial best old rank0 run_2 epoch100_bs32 step_size_10 7 .hidden model") {
		parents[name] = name
	}
	stories(t, parents, func(t *testing.T, _ *job, parent string) {
		for resume, saves := range map[string][]string{
			"epoch_2.pt": {"epoch_1.pt", "epoch_2.pt"}, "step-2": {"step-1/a.pt", "step-2/a.pt"}, "ckpt.pt": {"ckpt.pt", "ckpt.pt"},
		} {
			j := newJob(t)
			for step, name := range saves {
				j.play(write(parent+"/"+name, tensors(step))).rest()
			}
			next := j.resume()
			assert.Equal(t, j.contents(), next.contents())
			assert.Equal(t, parent+"/"+resume, next.restored.Resume)
			assert.False(t, j.announced[0].Unverified, resume)
		}
	})
}

func TestOutputAloneMakesNoSnapshot(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		assert.Empty(t, j.play(files(out+"rows.jsonl"), mkdir("run")).rest().preempt().saved())
		assert.Empty(t, j.warnings)
	})
}

func TestAJobThatCommitsHasNoOtherCheckpoint(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		require.Len(t, j.play(trainerSave(1).script).rest().saved(), 1)
		early := j.announced[0]
		j.duringUpload(script{func(*job) { assert.Empty(t, j.announced, "it is withdrawn before the commit is saved") }})
		require.Equal(t, []string{"mine"}, j.play(committedSave("mine")).rest().saved())
		assert.Empty(t, j.objects(early.Prefix))
		assert.Equal(t, j.announced, snapshot.Restorable([]protocol.Snapshot{j.announced[0], early}))
		assert.Equal(t, []string{"mine"}, j.play(unlink("mine"), trainerSave(2).script).rest().saved(), "no commit is left on disk")

		known := newJob(t)
		known.watcher.Commits = true
		assert.Empty(t, known.play(trainerSave(1).script).wait(time.Minute).saved())
		require.Len(t, known.warnings, 1)
		assert.Contains(t, known.warnings[0], "no directory has one")
	})
}

func TestAJobMaySaveOtherwiseThanTheOneThatItStartsFrom(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		next := j.play(committedSave("step-9")).rest().resume()
		next.watcher.Commits = false
		assert.Equal(t, []string{"tuned.pt"}, next.play(files("tuned.pt")).rest().saved())
		both := slices.Concat(next.announced, j.announced)
		assert.Equal(t, both, snapshot.Restorable(both))
	})
}
