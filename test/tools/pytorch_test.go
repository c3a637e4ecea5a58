//go:build tools

package tools

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

const compareModels = `
import sys, torch
a, b = (torch.load(path) for path in sys.argv[1:])
assert a.keys() == b.keys() and len(a) > 0
print(all(torch.equal(a[name], b[name]) for name in a))
`

// keepFreedMemory has glibc keep what a training step frees. Getting it back from the kernel takes a quarter of a step.
const keepFreedMemory = "GLIBC_TUNABLES=glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432"

func TestPyTorchThroughANoticeAndAPowerCut(t *testing.T) {
	t.Parallel()
	plain := harness.New(t)
	plain.Command("env", keepFreedMemory, "python", example("pytorch", "train.py")).Expect(0)
	uninterrupted := filepath.Join(plain.Dir, "output", "model.pt")

	for driver := range harness.Drivers {
		t.Run(driver, func(t *testing.T) {
			c := harness.New(t).DrivenBy(driver)
			run := c.Command(harness.Binary("mayfly"), "run", "--local", "--id", "shapes", "--env", keepFreedMemory)
			run.Dir = example("pytorch")
			require.NoError(t, run.Start())
			c.Until("the job is accepted", func() bool { return c.Try("status", "shapes").Status == 0 })

			c.Await("shapes", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path != "" })
			c.Do("local", "preempt", "shapes", "--notice", "30s")
			c.Await("shapes", "has resumed and saved again", func(s harness.Status) bool {
				return len(s.Attempts) == 2 && s.Attempts[1].Restored != "" && s.Checkpoint.Path > s.Attempts[1].Restored
			})
			c.Do("local", "preempt", "shapes", "--notice", "0s")

			output := run.Expect(0).Stdout
			status := c.Finish("shapes", 0)
			assert.Equal(t, []string{"preempted", "preempted", "succeeded"}, status.Outcomes())
			assert.Greater(t, status.Attempts[2].Restored, status.Attempts[1].Restored)
			assert.Regexp(t, `(?s)stopped by SIGTERM at step \d+\nresumed at step.*resumed at step.*accuracy 9\d`, output)

			c.Do("download", "shapes", "model")
			assert.Equal(t, "True\n", c.Command("python", "-c", compareModels, uninterrupted, "model/model.pt").Expect(0).Stdout)
		})
	}
}
