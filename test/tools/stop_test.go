//go:build tools

package tools

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestAStopLetsPyTorchSave(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("testdata/slow_save.py")
	require.NoError(t, err)
	for name, test := range map[string]struct {
		command string
		ranks   int
	}{
		// With no patience at all, as a stand-in for the releases that always kill after 30 s.
		"torchrun":   {"torchrun --shutdown-timeout 0 --master-addr 127.0.0.1 --nproc-per-node 2 $SCRIPT fork", 2},
		"accelerate": {"accelerate launch --cpu $SCRIPT forkserver", 1},
		"spawn":      {"python $SCRIPT fork --spawn", 2},
		"plain":      {"python $SCRIPT spawn", 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := harness.New(t)
			c.Submit("job", fmt.Sprintf("gpu: none\nnodes: 1\nenv: {SCRIPT: %q}\nrun: %s 2>&1 | tee log; echo exported", script, test.command))
			for rank := range test.ranks {
				c.AwaitFile(fmt.Sprint("ready-", rank), "yes")
			}
			c.Do("cancel", "job")
			c.Await("job", "is cancelled", func(s harness.Status) bool { return s.State == "cancelled" })
			log := c.Do("logs", "job")
			assert.Contains(t, log, "saved after 1 signal")
			assert.NotContains(t, log, "exported")
			assert.NotRegexp(t, `"killed": ?true`, c.Do("status", "job", "--json"))
		})
	}
}

func TestAStopInAContainerKeepsThePipeOpen(t *testing.T) {
	c := withPodman(t)
	buildImage(c, "v1")
	c.Submit("boxed", `
image: localhost/job:latest
run: |
  sh -c 'trap "sleep 1; echo saved; exit" TERM; echo ready; sleep 300 & wait' | tee log
  echo exported`)
	c.Until("it is ready", func() bool { return c.Try("logs", "boxed").Stdout == "ready\n" })
	c.Do("cancel", "boxed")
	c.Await("boxed", "is cancelled", func(s harness.Status) bool { return s.State == "cancelled" })
	assert.Equal(t, "ready\nsaved\n", c.Do("logs", "boxed"))
}
