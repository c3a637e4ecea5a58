//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// sharedRoot is a machine with a long path, on which VMs come and go.
func sharedRoot(t *testing.T) (boot func(vm string) thisMachine) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	root := filepath.Join(top, strings.Repeat("long", 30))
	t.Cleanup(func() { assert.NoError(t, RemoveLinks(root)) })
	return func(vm string) thisMachine { return thisMachine{site: NewSite(root, vm), sharesRoot: true} }
}

func briefOf(t *testing.T, id string) Brief {
	brief := Brief{Warn: func(message string) { t.Error(message) }}
	brief.JobID = id
	return brief
}

func begin(t *testing.T, m thisMachine, brief Brief) directories {
	d, err := m.directories(brief)
	require.NoError(t, err)
	require.NoError(t, d.reset())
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
			m, brief := boot(strings.Repeat("v", i+1)), briefOf(t, id)
			brief.Slot = i
			d := begin(t, m, brief)
			seen[d.temp+resolved(t, d.temp)+resolved(t, d.seen(checkpointDir))+resolved(t, d.seen(cacheDir))] = true
			assert.NoFileExists(t, d.seen(cacheDir)+"/left", "a new VM has a new disk")
			require.NoError(t, os.WriteFile(d.seen(cacheDir)+"/left", nil, 0o600))
			m.Leave(id)
		}
		assert.Len(t, seen, 1)
	}
}

func TestAVMsPathsAreThoseThatStoredCheckpointsHold(t *testing.T) {
	m := thisMachine{site: NewSite(usualRoot, "vm")}
	assert.Equal(t, "/mayfly/"+string(protocol.KeyOf("train"))+"-0", m.site.path(m.nameOf("train", 3)))
}

func TestErasingAVMSparesItsSuccessor(t *testing.T) {
	boot := sharedRoot(t)
	for range 50 {
		old, successor := boot("old"), boot("new")
		begin(t, old, briefOf(t, "train"))
		old.Leave("train")
		var erasing sync.WaitGroup
		erasing.Go(func() { assert.NoError(t, old.site.Erase()) })
		d := begin(t, successor, briefOf(t, "train"))
		successor.Leave("train")
		erasing.Wait()
		require.NoError(t, old.site.Erase())
		require.DirExists(t, d.temp)
		require.LessOrEqual(t, len(d.temp), len("/mayfly/3gzp42fwyjj6eufr-0/tmp"))

		require.NoError(t, successor.site.Erase())
		require.NoFileExists(t, filepath.Dir(d.temp))
		left, err := os.ReadDir(old.site.root)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestFormerPathsLeadToTheJobsCheckpoints(t *testing.T) {
	m, brief := sharedRoot(t)("vm"), briefOf(t, "tune.r2")
	brief.Ancestors = []protocol.Ancestor{{JobID: "base.r2", Checkpoint: "runs/ckpt"}, {JobID: "first"}}
	d := begin(t, m, brief)
	for id, within := range map[string]string{"tune.r2": "checkpoints", "base": "work/runs/ckpt", "base.r2": "work/runs/ckpt", "first": "checkpoints"} {
		assert.Equal(t, d.seen(checkpointDir), resolved(t, filepath.Join(m.site.path(m.nameOf(id, 0)), within)), id)
	}
}

func TestARunningJobKeepsItsDirectory(t *testing.T) {
	boot := sharedRoot(t)
	first := boot("one")
	defer first.Leave("base") // Until then the collector must not close its lock.
	running := begin(t, first, briefOf(t, "base"))
	require.NoError(t, os.WriteFile(running.seen(checkpointDir)+"/model", nil, 0o600))

	var warnings []string
	for _, id := range []string{"tune", "base.r2"} {
		brief := Brief{Warn: func(message string) { warnings = append(warnings, message) }}
		brief.JobID, brief.Ancestors = id, []protocol.Ancestor{{JobID: "base"}}
		assert.NotEqual(t, running.job, begin(t, boot(id), brief).job)
	}
	assert.Len(t, warnings, 2)
	assert.FileExists(t, running.seen(checkpointDir)+"/model")
}
