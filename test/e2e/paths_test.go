package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStoredPathHoldsThroughAPreemptionARetryAndResumeFrom(t *testing.T) {
	c := newCloud(t)
	c.Submit("base", `
checkpoint: runs/ckpt
run: |
  `+commit+`
  echo "$TMPDIR $(pwd -P) $(cd "$MAYFLY_CHECKPOINT_DIR" && pwd -P)" >> "$HOST/paths"
  case $MAYFLY_JOB_ID-$MAYFLY_ATTEMPT in
    base-1) durable one; echo started > "$HOST/trace"; sleep 600 ;;
    base-2) exit 1 ;;
  esac`)
	c.AwaitFile("trace", "started")
	c.Do("local", "preempt", "base", "--notice", "0s")
	c.Finish("base", jobFailed)
	c.Do("retry", "base")
	c.Finish("base.r2", succeeded)
	first, _, _ := strings.Cut(c.Read("paths"), "\n")
	assert.Equal(t, strings.Repeat(first+"\n", 3), c.Read("paths"))

	paths := strings.Fields(first)
	c.Submit("tune", "resume_from: base.r2\nrun: test "+paths[2]+`/one -ef "$MAYFLY_CHECKPOINT_DIR/one"`)
	c.Finish("tune", succeeded)
	c.Until("the VMs have taken their files with them", func() bool {
		left, _ := filepath.Glob(filepath.Join(c.Home, "local", "jobs", "*"))
		return len(left) == 0
	})
	assert.NoFileExists(t, filepath.Dir(paths[0]))
}

func TestATaskKeepsItsPathsWhenItIsRetried(t *testing.T) {
	c := newCloud(t)
	c.Submit("sweep", `
count: 2
parallel: 1
run: |
  [ "$MAYFLY_TASK_INDEX" = 1 ] || exit 0
  echo "$TMPDIR $(pwd -P) $(cd "$XDG_CACHE_HOME" && pwd -P)" >> "$HOST/paths"; exit 1`)
	c.Finish("sweep", jobFailed)
	for _, id := range []string{"sweep", "sweep.r2.1"} {
		c.Finish(strings.TrimSpace(c.Do("retry", id)), jobFailed)
	}
	first, _, _ := strings.Cut(c.Read("paths"), "\n")
	assert.Equal(t, strings.Repeat(first+"\n", 3), c.Read("paths"))
}
