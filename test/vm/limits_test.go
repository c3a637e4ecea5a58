//go:build vm && linux

package vm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// exhaust starts a script that runs out of memory in its first attempt, and out of disk in its second.
// A retry keeps its VM, so one boot serves both. Each leaves a checkpoint just before it fails.
const exhaust = `
  save() { mkdir "$MAYFLY_CHECKPOINT_DIR/$1"; echo "$1" > "$MAYFLY_CHECKPOINT_DIR/$1/state"; touch "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-commit"; }
  case $MAYFLY_ATTEMPT in
  1) save before-memory; tail /dev/zero ;;
  2) save before-disk; dd if=/dev/zero of="$FILLER" bs=1M ;;
  esac`

// checkExhaustion checks the first three attempts of such a script.
func (c *cloud) checkExhaustion(status harness.Status) {
	c.T.Helper()
	require.GreaterOrEqual(c.T, len(status.Attempts), 3)
	assert.Equal(c.T, []string{"failed", "failed"}, status.Outcomes()[:2])
	assert.Contains(c.T, status.Attempts[0].Message, "memory ran out")
	assert.Contains(c.T, status.Attempts[1].Message, "the disk is full at /mayfly/")
	assert.Contains(c.T, c.Do("logs", status.ID, "--attempt", "2"), "No space left on device")
	assert.Equal(c.T, "before-memory", status.Attempts[1].Restored)
	assert.Equal(c.T, "before-disk", status.Attempts[2].Restored)

	console := c.consoles()[0]
	assert.Regexp(c.T, `Out of memory: Killed process \d+ \(tail\)`, console)
	assert.Equal(c.T, 1, strings.Count(console, "Killed process"), "the kernel killed more than the job")
}

func TestAPrepulledContainerRunsOutOfMemoryAndDisk(t *testing.T) {
	c := newDeployment(t, 2)
	c.Submit("boxed", `
gpu: none
image: `+prepulledImage+`
retries: 2
env: {FILLER: /filler}
run: |`+exhaust+`
  cat /name > "$MAYFLY_OUTPUT_DIR/name"`)
	c.bootOnlyOne()

	c.checkExhaustion(c.awaitEnd("boxed", 3))
	c.Finish("boxed", 0)
	c.Do("download", "boxed", "out")
	assert.Equal(t, prepulledImage, c.Read("out/name"))
	assert.Empty(t, c.registry.pulls())
}

func TestAJobOnTheVMRunsOutOfMemoryAndDiskAndThenStopsTheAgent(t *testing.T) {
	c := newDeployment(t, 2)
	controllerDead, announceDeath := gate(t)
	c.Submit("bare", `
gpu: none
retries: 2
shm_size: 3GB
env: {FILLER: filler}
run: |`+exhaust+`
  findmnt --noheadings --output SOURCE --nofsroot --target .
  cat /sys/block/md0/md/{level,raid_disks}
  df --block-size G --output=size /dev/shm | tail -1 | xargs
  command -v python pip gcc git
  ulimit -l
  docker run --rm `+mirroredImage+` cat /name || true; echo
  curl --silent `+controllerDead+`; kill "$PPID"; sleep 86400`)
	c.bootOnlyOne()

	// Without a controller nobody presses the power button.
	c.Await("bare", "is on its last attempt", func(s harness.Status) bool {
		return len(s.Attempts) == 3 && strings.Contains(c.Do("logs", "bare", "--attempt", "3"), "/dev/")
	})
	c.Do("local", "fault", "functions-down")
	announceDeath()
	assert.Contains(t, c.awaitConsole(1, poweredOff), agentSucceeded)
	c.Do("local", "fault", "clear")

	status := c.awaitEnd("bare", 3)
	c.checkExhaustion(status)
	assert.Equal(t, "lost", status.Attempts[2].Outcome)
	log := c.Do("logs", "bare", "--attempt", "3")
	assert.Contains(t, log, "/dev/md0\nraid0\n2\n3G\n/opt/python/bin/python\n/opt/python/bin/pip\n/usr/bin/gcc\n/usr/bin/git\nunlimited\n")
	assert.Contains(t, log, mirror+"/"+mirroredImage+"\n")
}
