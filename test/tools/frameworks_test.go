//go:build tools

package tools

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// recipe is a folder of docs/examples.
type recipe struct {
	script, layout string
	// interval is the number of steps between saves.
	interval int
	// path names the checkpoint of a step.
	path func(step int) string
	// firstStop and secondStop are the last steps saved before the notice and before the power cut.
	firstStop, secondStop, steps int
	// best is the checkpoint whose model is published, if that is not the last. It is older than both stops.
	best string
}

func pathLike(format string) func(int) string {
	return func(step int) string { return fmt.Sprintf(format, step) }
}

var recipes = map[string]recipe{
	"pytorch":    {"train.py", "torch", 50, pathLike("step-%06d.pt"), 100, 150, 800, ""},
	"dcp":        {"sharded.py", "dcp", 10, pathLike("step-%06d"), 20, 30, 60, ""},
	"accelerate": {"classify.py", "accelerate", 10, pathLike("step-%d"), 20, 30, 60, ""},
	"trainer":    {"finetune.py", "trainer", 10, pathLike("checkpoint-%d"), 20, 30, 60, "checkpoint-10"},
	"lightning": {"fit.py", "lightning", 10, func(step int) string {
		return fmt.Sprintf("epoch=%d-step=%d.ckpt", step/10-1, step)
	}, 20, 30, 60, "best-step=10.ckpt"},
}

func TestFrameworksThroughANoticeAndAPowerCutInASave(t *testing.T) {
	t.Parallel()
	for name, r := range recipes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t)
			env := []string{"HOST=" + c.Dir, "HF_HUB_OFFLINE=1", fmt.Sprint("SAVE_INTERVAL=", r.interval), "PYTHONPATH=" + testdata("stall"), "TELL_WEIGHTS=1", keepFreedMemory}
			// There is no attempt 0, so nothing stalls it.
			undisturbed := c.Command("env", slices.Concat(env, []string{"MAYFLY_ATTEMPT=0", "python", example(name, r.script)})...).Expect(0).Stdout
			if r.best != "" {
				require.Regexp(t, `the best is .*/`+regexp.QuoteMeta(r.best)+`\n`, undisturbed, "or losing the best would go unnoticed")
			}

			c.Do("submit", "--id", "job", "--env-file", c.Write("env", strings.Join(env, "\n")), example(name, "mayfly.yaml"))
			c.Await("job", "is in a save", func(harness.Status) bool { return c.Read("stalled") == "1" })
			c.Do("local", "preempt", "job", "--notice", "2m")
			c.Await("job", "is in a save, with the one before durable", func(s harness.Status) bool {
				return c.Read("stalled") == "2" && s.Checkpoint.Path == r.path(r.secondStop)
			})
			c.Do("local", "preempt", "job", "--notice", "0s")

			status := c.Finish("job", 0)
			require.Equal(t, []string{"preempted", "preempted", "succeeded"}, status.Outcomes())
			assert.Equal(t, r.path(r.firstStop), status.Attempts[1].Restored)
			assert.Equal(t, r.path(r.secondStop), status.Attempts[2].Restored)
			// Starting again would give the same weights too. DCP takes one empty step, to make the optimizer's state.
			assert.InDelta(t, r.steps-r.secondStop, harness.Decode[int](t, c.Read("steps-3")), 1)
			require.NotEmpty(t, c.Read("weights-0"))
			assert.Equal(t, c.Read("weights-0"), c.Read("weights-3"), "the weights after the last step")
			assert.Contains(t, c.Do("status", "--json", "job"), strconv.Quote(r.layout))
			for _, attempt := range status.Attempts {
				assert.Empty(t, attempt.Warnings)
			}
			c.Do("download", "job", "model")
			assert.Equal(t, "True\n", c.Command("python", "-c", compareModels, "output/model.pt", "model/model.pt").Expect(0).Stdout)
		})
	}
}
