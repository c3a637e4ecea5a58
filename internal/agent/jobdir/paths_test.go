//go:build unix

package jobdir

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/agent/machine"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// sharedRoot is a machine with a long path, on which VMs come and go.
func sharedRoot(t *testing.T) (boot func(vm string) *Root) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	root := filepath.Join(top, strings.Repeat("long", 30))
	t.Cleanup(func() { assert.NoError(t, RemoveLinks(root)) })
	return func(vm string) *Root { return NewSharedRoot(root, vm) }
}

func attemptOf(t *testing.T, id string) machine.Attempt {
	attempt := machine.Attempt{Warn: func(message string) { t.Error(message) }}
	attempt.JobID = id
	return attempt
}

func begin(t *testing.T, m *Root, attempt machine.Attempt) Dirs {
	d, err := m.ForJob(attempt)
	require.NoError(t, err)
	require.NoError(t, d.Reset())
	return d
}

func resolved(t *testing.T, path string) string {
	path, err := filepath.EvalSymlinks(path)
	require.NoError(t, err)
	return path
}

func TestEveryAttemptAndRetryHasTheSameRealPaths(t *testing.T) {
	for _, ids := range [][]string{{"train", "train", "train.r2", "train.r3"}, {"sweep.7.r2", "sweep.r2.7.r2", "sweep.r3.7.r4"}} {
		boot, seen := sharedRoot(t), map[string]bool{}
		for i, id := range ids {
			m, attempt := boot(strings.Repeat("v", i+1)), attemptOf(t, id)
			attempt.Slot = i
			d := begin(t, m, attempt)
			seen[d.Temp+resolved(t, d.Temp)+resolved(t, d.Path(Checkpoints))+resolved(t, d.Path(Cache))] = true
			assert.NoFileExists(t, d.Path(Cache)+"/left", "a new VM has a new disk")
			require.NoError(t, os.WriteFile(d.Path(Cache)+"/left", nil, 0o600))
			m.Release(id)
		}
		assert.Len(t, seen, 1)
	}
}

func TestAVMsPathsAreThoseThatStoredCheckpointsHold(t *testing.T) {
	m := NewRoot("vm")
	assert.Equal(t, "/mayfly/"+string(protocol.KeyOf("train"))+"-0", m.path(m.nameOf("train", 3)))
}

func TestErasingAVMSparesItsSuccessor(t *testing.T) {
	boot := sharedRoot(t)
	for range 50 {
		old, successor := boot("old"), boot("new")
		begin(t, old, attemptOf(t, "train"))
		old.Release("train")
		var erasing sync.WaitGroup
		erasing.Go(func() { assert.NoError(t, old.Erase()) })
		d := begin(t, successor, attemptOf(t, "train"))
		successor.Release("train")
		erasing.Wait()
		require.NoError(t, old.Erase())
		require.DirExists(t, d.Temp)
		require.LessOrEqual(t, len(d.Temp), len("/mayfly/3gzp42fwyjj6eufr-0/tmp"))

		require.NoError(t, successor.Erase())
		require.NoFileExists(t, filepath.Dir(d.Temp))
		left, err := os.ReadDir(old.dir)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestFormerPathsLeadToTheJobsCheckpoints(t *testing.T) {
	m, attempt := sharedRoot(t)("vm"), attemptOf(t, "tune.r2")
	attempt.Ancestors = []protocol.Ancestor{{JobID: "base.r2", Checkpoint: "runs/ckpt"}, {JobID: "first"}}
	d := begin(t, m, attempt)
	for id, within := range map[string]string{"tune.r2": "checkpoints", "base": "work/runs/ckpt", "base.r2": "work/runs/ckpt", "first": "checkpoints"} {
		assert.Equal(t, d.Path(Checkpoints), resolved(t, filepath.Join(m.path(m.nameOf(id, 0)), within)), id)
	}
}

func TestARunningJobKeepsItsDirectory(t *testing.T) {
	boot := sharedRoot(t)
	first := boot("one")
	defer first.Release("base") // Until then the collector must not close its lock.
	running := begin(t, first, attemptOf(t, "base"))
	require.NoError(t, os.WriteFile(running.Path(Checkpoints)+"/model", nil, 0o600))

	var warnings []string
	for _, id := range []string{"tune", "base.r2"} {
		attempt := machine.Attempt{Warn: func(message string) { warnings = append(warnings, message) }}
		attempt.JobID, attempt.Ancestors = id, []protocol.Ancestor{{JobID: "base"}}
		assert.NotEqual(t, running.Job, begin(t, boot(id), attempt).Job)
	}
	assert.Len(t, warnings, 2)
	assert.FileExists(t, running.Path(Checkpoints)+"/model")
}
