package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

// savesWhatItCannotLoad leaves a state that nothing proves whole, and fails on finding it until the user mends that.
const savesWhatItCannotLoad = `
run: |
  cd "$MAYFLY_CHECKPOINT_DIR"
  if [ -e "$HOST/mended" ]; then exec echo "from $(cat state)"; fi
  if [ "$MAYFLY_ATTEMPT" = 1 ]; then echo torn > state; exec sleep 600; fi
  if [ -e state ]; then exit 7; fi
  echo "from the start"
`

func preemptOnceSaved(c *harness.Cloud, id string) {
	c.Await(id, "has saved", func(s harness.Status) bool { return s.Checkpoint.Path != "" })
	c.Do("local", "preempt", id)
}

func TestAJobGoesBackFromAnUnverifiedSnapshotAndKeepsItForARetry(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", savesWhatItCannotLoad+"  exit 9\n")
	preemptOnceSaved(c, "job")

	assert.Contains(t, c.Expect(jobFailed, "wait", "job").Stderr, "Fallback after attempt 2: the command failed with no progress")
	status := c.Finish("job", jobFailed)
	assert.Equal(t, []string{"preempted", "failed", "failed"}, status.Outcomes())
	assert.Equal(t, new(9), status.ExitCode)
	assert.Equal(t, 2, c.API().VMsRequested())
	assert.Contains(t, c.Do("status", "job"), "runs once more from its start, using none of its retries")
	assert.Regexp(t, `"passed_over": ?true`, c.Do("checkpoints", "--json", "job"))

	c.Write("mended", "")
	c.Do("retry", "job")
	c.Finish("job.r2", succeeded)
	assert.Equal(t, "from torn\n", c.Do("logs", "job.r2"))
}

func TestATaskGoesBackFromAnUnverifiedSnapshot(t *testing.T) {
	c := newCloud(t)
	c.Submit("sweep", "count: 1"+savesWhatItCannotLoad)
	c.Await("sweep", "runs", func(s harness.Status) bool { return s.State == "running" })
	preemptOnceSaved(c, "sweep.0")

	c.Finish("sweep", succeeded)
	assert.Equal(t, []string{"preempted", "failed", "succeeded"}, c.Status("sweep.0").Outcomes())
	assert.Equal(t, "from the start\n", c.Do("logs", "sweep.0"))
}
