//go:build linux

package watch

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/protocol"
)

var (
	programCount = flag.Int("programs", 40, "how many programs the property test generates")
	firstProgram = flag.Uint64("seed", 1, "the first program's seed; the others count up from it")
)

// A generated program trains for some steps, saves in one way, and has some other habits. It trusts whatever it finds
// on its disk, as real ones do. It is cut after any system call, with or without notice, up to three times.
func TestACutNeverChangesAProgramsResult(t *testing.T) {
	skipIfShort(t)
	for seed := *firstProgram; seed < *firstProgram+uint64(*programCount); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			story(t, func(t *testing.T, j *job) {
				random := rand.New(rand.NewPCG(seed, 0))
				p := generate(random)
				t.Log(p.about)
				undisturbed := &run{program: p, job: j, cutAfter: -1}
				require.NoError(t, undisturbed.run())
				want, got := undisturbed.artifacts(), p.runWithCuts(t, random, undisturbed.calls)
				for name := range maps.Keys(want) {
					require.Equal(t, want[name], got[name], "changed result: %s", name)
				}
				assert.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)), "changed result")
			})
		})
	}
}

func (p *program) runWithCuts(t *testing.T, random *rand.Rand, calls int) map[string]string {
	var kept []protocol.Snapshot
	for j, cuts := newJob(t), 1+random.IntN(3); ; {
		r := &run{program: p, job: j, cutAfter: -1}
		if cuts > 0 {
			r.cutAfter = 1 + random.IntN(calls)
		}
		err := r.run()
		switch {
		case err == nil:
			return r.artifacts()
		case errors.Is(err, errCut):
			// A stall must not make half a save pass for whole.
			j.wait(pick(random, 0, time.Second, 15*time.Second))
			notice := random.IntN(2) == 0
			if notice {
				j.preempt()
			}
			t.Logf("cut at step %d, notice %v, with %v; saved %v", r.step, notice, j.names(), j.saved())
			cuts, calls = cuts-1, max(calls-r.calls/2, 1)
			kept = slices.Concat(j.announced, kept)
			if p.saving != "fixed names" && p.saving != "one file" && len(kept) > 0 && r.savedStep > 0 {
				require.NotEqual(t, protocol.LayoutNone, kept[0].Layout)
			}
			require.True(t, r.savedStep == 0 || len(kept) > 0, "it had long saved step %d, and has no snapshot", r.savedStep)
		default:
			require.True(t, len(kept) > 0 && kept[0].Unverified, "changed result: it failed from a verified snapshot: %v", err)
			t.Logf("the way back: %v", err)
			origin := kept[0].Origin()
			kept = slices.DeleteFunc(kept, func(s protocol.Snapshot) bool { return s.Origin() == origin })
		}
		j.watcher.Close()
		j = j.resumeFrom(append(kept, protocol.Snapshot{})[0])
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

const steps = 12

// program is what a seed stands for.
type program struct {
	about string
	// saving is how it saves, finding how it finds its checkpoint again, and keeps how many it keeps.
	saving, finding string
	keeps, every    int
	// dir holds its checkpoints, and the rest are names.
	dir, series, weights, optimizer, pointer, best, rows, result, database string
	habits                                                                 map[string]bool
	// stepTime is what a step takes, and gap lies between the two files of a save.
	stepTime, gap time.Duration
}

func generate(random *rand.Rand) *program {
	word := func() string {
		return pick(random, "alpha", "net", "temp", "run", "old", "log", "x y", "données", "partial", "last") + pick(random, "", "_v2", "_0.07", "-b") + pick(random, "", "x")
	}
	p := &program{
		saving:  pick(random, "directories", "renamed directories", "commits", "numbered files", "fixed names", "one file"),
		finding: pick(random, "resume path", "highest", "pointer"), keeps: pick(random, 1, 2, steps), every: 1 + random.IntN(3),
		dir:     pick(random, "", word()+"/", word()+"/"+word()+"/"),
		series:  pick(random, "step-%d", "checkpoint_%d", "%d", "ckpt%04d", "iter_%07d"),
		weights: pick(random, "model.pt", "weights.pth", "w.dat"), optimizer: pick(random, "optimizer.pt", "adam.state", "opt.pkl"),
		pointer: pick(random, "latest", "tracker.txt", "LAST"), best: pick(random, "best.pt", "model_best.pth", "keep/winner.dat"),
		rows:     pick(random, "", out) + pick(random, "rows.jsonl", "history.csv", word()+".txt"),
		result:   out + pick(random, "part-%05d.bin", "shard%d", word()+"_%d.csv", "batch-%d/data"),
		database: pick(random, "", out) + pick(random, "state.db", "cache.sqlite"),
		stepTime: pick(random, 700*time.Millisecond, 3*time.Second, 40*time.Second), gap: pick(random, 0, 0, 400*time.Millisecond, 12*time.Second),
		habits: map[string]bool{},
	}
	for _, habit := range []string{"best", "rows", "results", "database", "run ID"} {
		p.habits[habit] = random.IntN(2) == 0
	}
	if p.saving == "numbered files" || p.saving == "one file" {
		p.weights = "model.pt"
	}
	p.about = fmt.Sprintf("%+v", *p)
	return p
}

var errCut = errors.New("cut")

// run is one attempt of a program.
type run struct {
	*program
	*job
	calls, cutAfter int
	step, value     int
	// savedStep is the last that it finished saving two steps ago.
	savedStep int
}

func (r *run) do(scripts ...script) {
	for _, call := range slices.Concat(scripts...) {
		r.play(script{call})
		if r.calls++; r.calls == r.cutAfter {
			panic(errCut)
		}
	}
}

func (r *run) artifacts() map[string]string {
	found := r.contents()
	maps.DeleteFunc(found, func(name, _ string) bool { return !strings.HasPrefix(name, out) })
	return found
}

func (r *run) has(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

func (r *run) read(name string) string {
	content, err := os.ReadFile(r.path(name))
	if err != nil {
		panic(err)
	}
	return string(content)
}

// encode holds a step and a value, as tensors if the name is for them.
func encode(name string, step, value int) string {
	text := fmt.Sprintf("<%d %d>", step, value)
	if torchName.MatchString(name) {
		return torchFile(text, 0)
	}
	return "\x00" + text
}

func (r *run) decode(name string) (step, value int) {
	content := r.read(name)
	if _, err := fmt.Sscanf(content[max(strings.LastIndex(content[:min(len(content), 90)], "<"), 0):], "<%d %d>", &step, &value); err != nil {
		panic(fmt.Errorf("%s: %w", name, err))
	}
	return step, value
}

// filesOf returns a step's two files, which for some ways of saving are one.
func (p *program) filesOf(step int) (weights, optimizer string) {
	own := p.dir + fmt.Sprintf(p.series, step)
	switch p.saving {
	case "numbered files":
		return own + ".pt", own + ".pt"
	case "one file":
		return p.dir + p.weights, p.dir + p.weights
	case "fixed names":
		own = p.dir + "."
	}
	return filepath.Join(own, p.weights), filepath.Join(own, p.optimizer)
}

// unit is what a step's save makes in the program's directory.
func (p *program) unit(step int) string {
	weights, _ := p.filesOf(step)
	if p.saving == "numbered files" {
		return weights
	}
	return filepath.Dir(weights)
}

func (p *program) isNumbered() bool { return p.saving != "fixed names" && p.saving != "one file" }

// find returns the step whose files it will load, or 0.
func (r *run) find() (found int) {
	if !r.isNumbered() {
		if weights, _ := r.filesOf(0); r.has(weights) {
			return 1
		}
		return 0
	}
	for step := range steps + 1 {
		switch name := r.unit(step); r.finding {
		case "resume path":
			if r.restored.Resume == filepath.Clean(name) {
				found = step
			}
		case "highest":
			if r.has(name) {
				found = step
			}
		default:
			if r.has(r.dir+r.pointer) && r.read(r.dir+r.pointer) == fmt.Sprint(step) {
				found = step
			}
		}
	}
	return found
}

func (r *run) run() (err error) {
	defer func() {
		if thrown := recover(); thrown != nil {
			err = thrown.(error)
		}
	}()
	if found := r.find(); found > 0 {
		weights, optimizer := r.filesOf(found)
		r.step, _ = r.decode(weights)
		var optimizerStep int
		optimizerStep, r.value = r.decode(optimizer)
		r.t.Logf("it resumes with the weights of step %d and the optimizer of step %d", r.step, optimizerStep)
	}
	r.begin()
	for saves := []int{0, 0, 0}; r.step < steps; {
		r.wait(r.stepTime)
		r.step++
		r.value = int(crc32.ChecksumIEEE(fmt.Append(nil, r.step, r.value)))
		r.work()
		if r.step%r.every == 0 {
			r.save()
			saves = append(saves, r.step)
			r.savedStep = saves[len(saves)-3]
		}
	}
	r.publish()
	return r.end(snapshot.Succeeded)
}

func (r *run) begin() {
	if r.habits["run ID"] && r.step == 0 {
		r.do(replace(r.dir+"id.yaml", "the first"), mkdir(out+"plots"))
	}
	if r.habits["rows"] {
		r.do(open(r.rows, os.O_WRONLY|os.O_APPEND))
	}
	if r.habits["database"] {
		r.do(open(r.database, os.O_RDWR), putAt(r.database, 0, "SQLite format 3\x00"))
	}
}

// work does a step's part, unless the disk shows that it is done.
func (r *run) work() {
	row := fmt.Sprintf("%02d,%010d\n", r.step, r.value)
	if r.habits["rows"] && strings.Count(r.read(r.rows), "\n") < r.step {
		r.do(put(r.rows, row[:5]), put(r.rows, row[5:]))
	}
	if name := fmt.Sprintf(r.result, r.step); r.habits["results"] && !r.has(name) {
		r.do(write(name, row+row))
	}
	if r.habits["database"] {
		r.do(putAt(r.database, 16*r.step, row))
	}
	if r.habits["best"] && (r.step == 1 || r.step == 4) {
		r.do(write(r.dir+r.best, encode(r.best, r.step, r.value)))
	}
}

func (r *run) save() {
	weights, optimizer := r.filesOf(r.step)
	unit := r.unit(r.step)
	if r.saving == "renamed directories" {
		weights, optimizer = unit+".tmp/"+r.weights, unit+".tmp/"+r.optimizer
	}
	r.do(write(weights, encode(weights, r.step, r.value)))
	if optimizer != weights {
		r.wait(r.gap)
		r.do(write(optimizer, encode(optimizer, r.step, r.value)))
	}
	switch r.saving {
	case "renamed directories":
		r.do(unlink(unit), rename(unit+".tmp", unit))
	case "commits":
		r.do(commit(unit))
	}
	if r.isNumbered() && r.finding == "pointer" {
		r.do(write(r.dir+r.pointer, fmt.Sprint(r.step)))
	}
	if old := r.step - r.keeps*r.every; r.isNumbered() && old > 0 {
		weights, optimizer = r.filesOf(old)
		r.do(unlink(optimizer), unlink(weights), unlink(r.unit(old)))
	}
}

// publish passes over what is missing, as Trainer does with its best model.
func (r *run) publish() {
	r.do(write(out+"final", fmt.Sprint(r.value)))
	for habit, name := range map[string]string{"best": r.dir + r.best, "rows": r.rows, "database": r.database, "run ID": r.dir + "id.yaml"} {
		if r.habits[habit] && r.has(name) {
			r.unseen(write(out+"published "+habit, r.read(name)))
		}
	}
}
