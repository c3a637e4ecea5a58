package proctree

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFreezeStopsAllAndNoShellNotices(t *testing.T) {
	job := startJob(t, `set -m
		(setsid bash -c 'while :; do /bin/echo x >>orphan; done' &)
		bash -mc 'bash -c "until [ -e enough ]; do /bin/echo x >>rows; done"; echo $? >inner'
		echo $? >outer`)
	job.await("rows")
	job.await("orphan")
	for range 50 {
		thaw := job.Freeze()
		before := job.read("rows") + job.read("orphan")
		for _, p := range job.list() {
			require.True(t, isStill(p.pid))
		}
		require.Equal(t, before, job.read("rows")+job.read("orphan"))
		thaw()
		require.Eventually(t, func() bool { return job.read("rows")+job.read("orphan") != before }, patience, time.Millisecond)
	}
	require.NoError(t, os.WriteFile(filepath.Join(job.dir, "enough"), nil, 0o600))
	require.NoError(t, <-job.exited)
	assert.Equal(t, "0 0", job.read("inner")+" "+job.read("outer"))
}

func TestAThawWakesOnlyWhatTheLastFreezeHolds(t *testing.T) {
	job := startJob(t, `sleep 300 & kill -STOP $!; echo $! >stopped; echo $$ >shell; wait`)
	stopped, shell := job.awaitPid("stopped"), job.awaitPid("shell")
	first, second := job.Freeze(), job.Freeze()
	first()
	first()
	assert.True(t, isSuspended(shell))
	second()
	assert.False(t, isSuspended(shell))
	assert.True(t, isSuspended(stopped))
}

func TestAFreezeLeavesOthersAlone(t *testing.T) {
	daemon := exec.Command("sleep", "300")
	_, err := start(daemon, true)
	require.NoError(t, err)
	defer func() { _ = daemon.Process.Kill() }()
	last := Below(os.Getpid(), nil)
	startJob(t, `sleep 300`)
	thaw := last.Freeze()
	assert.False(t, isSuspended(daemon.Process.Pid))
	require.True(t, last.Kill())
	thaw()

	next := startJob(t, `echo $$ >shell; sleep 300`).awaitPid("shell")
	defer last.Freeze()()
	assert.False(t, isSuspended(next))
}
