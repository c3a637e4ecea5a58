//go:build tools

package tools

// The field faults that need a file system of their own, a container or a minute. The rest are in test/e2e.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// withSmallDisks makes a user whose VMs have 48 MiB of disk between them, and 8 MiB for their home folder.
// The mounts are in a namespace of the local cloud's own, and end with it.
func withSmallDisks(t *testing.T) (c *harness.Cloud, home string) {
	c = harness.New(t)
	disks, home := filepath.Join(c.Home, "local", "jobs"), filepath.Join(c.Dir, "home")
	require.NoError(t, os.MkdirAll(disks, 0o700))
	require.NoError(t, os.Mkdir(home, 0o700))
	const mount = `mount -t tmpfs -o size=48m disks "$0" && mount -t tmpfs -o size=8m home "$1"`
	unshared := func(script string) harness.Result {
		return c.Command("env", "unshare", "--map-root-user", "--mount", "sh", "-c", script, disks, home, harness.Binary("mayfly")).Result()
	}
	if probe := unshared(mount); probe.Status != 0 {
		t.Skipf("a small disk needs unshare and a tmpfs in a user namespace, which this machine refuses: %s", probe.Stderr)
	}
	started := unshared(mount + ` && HOME=$1 "$2" local up`)
	require.Zero(t, started.Status, started.Stderr)
	return c, home
}

func TestFieldFullDisk(t *testing.T) {
	t.Parallel()
	c, home := withSmallDisks(t)
	jobs := regexp.QuoteMeta(filepath.Join(c.Home, "local", "jobs")) + `/\w+-0`

	// Every write of the agent's comes after the disk has filled: the log's end, the checkpoint and the report.
	c.Submit("temp", `
run: |
  for dir in "$TMPDIR" "$HF_HOME" "$XDG_CACHE_HOME" "$TRITON_CACHE_DIR"; do
    mkdir -p "$dir"; [ "$(stat -c %d "$dir")" = "$(stat -c %d "$MAYFLY_CHECKPOINT_DIR")" ] || exit 9
  done
  mkdir "$MAYFLY_CHECKPOINT_DIR/last"; echo state > "$MAYFLY_CHECKPOINT_DIR/last/state"
  cat /dev/zero > "$TMPDIR/large" 2>/dev/null || true
  touch "$MAYFLY_CHECKPOINT_DIR/last/.mayfly-commit"
  seq 100000
  echo an error that names no cause; exit 1
`)
	status := c.Finish("temp", 1)
	assert.Regexp(t, "exited 1, and the disk is full at "+jobs+"; raise the job's disk", status.Message)
	assert.Equal(t, []string{"failed"}, status.Outcomes())
	assert.Equal(t, "last", status.Checkpoint.Path)
	assert.Equal(t, shell(c, "seq 100000")+"an error that names no cause\n", c.Do("logs", "temp"))

	c.Submit("tidy", `run: trap 'rm "$TMPDIR/large"' EXIT; cat /dev/zero > "$TMPDIR/large"`)
	assert.Regexp(t, "disk (is|was) full.* at "+jobs, c.Finish("tidy", 1).Message, "a job that cleans up as it fails")

	c.Do("local", "fault", "latency", "100ms") // So that the log falls behind, with no room to wait in.
	c.Submit("loud", `run: cat /dev/zero > "$TMPDIR/large" || true; head -c 30000000 /dev/zero; echo the traceback`)
	status = c.Finish("loud", 0)
	c.Do("local", "fault", "clear")
	warnings := strings.Join(status.Attempts[0].Warnings, "\n")
	assert.Contains(t, warnings, "exited 0, but the disk is full")
	assert.Contains(t, warnings, "some of the log is dropped")
	log := strings.ReplaceAll(c.Do("logs", "loud"), "\x00", "")
	assert.Regexp(t, `dropped here: it came faster than Storage took it, and the disk had no room for it]\nthe traceback\n$`, log)

	c.Submit("home", `run: cat /dev/zero > ~/large`)
	assert.Contains(t, c.Finish("home", 1).Message, "the disk is full at "+home+"; write under $TMPDIR")
	assert.Contains(t, c.Do("logs", "home"), "No space left on device")
	assert.Empty(t, c.Resources())
}

func TestFieldSharedMemory(t *testing.T) {
	c := withPodman(t)
	buildImage(c, "v1")
	const job = "image: localhost/job:latest\nrun: dd if=/dev/zero of=/dev/shm/large bs=1M count=1024 2>/dev/null; df -k /dev/shm | awk 'END {print $2}'\n"
	kibibytes := func(text string) int {
		number, err := strconv.Atoi(strings.TrimSpace(text))
		require.NoError(t, err)
		return number
	}
	c.Submit("default", job)
	c.Finish("default", 0)
	assert.InDelta(t, kibibytes(shell(c, `awk '/MemTotal/ {print $2}' /proc/meminfo`))/2, kibibytes(c.Do("logs", "default")), 64)
	c.Submit("chosen", job+"shm_size: 3GB")
	c.Finish("chosen", 0)
	assert.Equal(t, 3<<20, kibibytes(c.Do("logs", "chosen")))

	// Without an image the boot script sizes it, and a local VM has none.
	c.Submit("bare", "gpu: H100:8\nshm_size: 1800GB\nrun: echo ran")
	assert.Contains(t, fmt.Sprint(c.Finish("bare", 0).Attempts[0].Warnings), "shm_size is 1800GB, but /dev/shm holds")
}

// A VM is billed for a minute at least, so its cost stands still until then.
func TestFieldCostRisesWhileDeletesFail(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("local", "fault", "delete-fails")
	c.Submit("stuck", "gpu: H100:8\nrun: echo ran")
	atEnd := c.Await("stuck", "has ended", func(s harness.Status) bool { return s.State == "succeeded" })
	c.AwaitLog(`"message":"delete failed"`, 30)
	later := c.Await("stuck", "costs more", func(s harness.Status) bool { return s.CostUSD > atEnd.CostUSD })
	c.Do("local", "fault", "clear")
	assert.GreaterOrEqual(t, c.Finish("stuck", 0).CostUSD, later.CostUSD)
}
