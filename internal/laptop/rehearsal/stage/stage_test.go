//go:build unix

package stage

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
)

func TestAGateLeavesSetupAsItWas(t *testing.T) {
	for name, c := range map[string]struct {
		setup  spec.Command
		output string
		gated  bool
	}{
		"none":      {spec.Command{}, "", true},
		"exits":     {spec.Command{Script: "cd /; printf \"it's\"; exit 0 # done"}, "it's", true},
		"arguments": {spec.Command{Argv: []string{"printf", "[%s]", "a 'b'", "$HOME"}}, "[a 'b'][$HOME]", true},
		"fails":     {spec.Command{Script: "printf one; false; printf two"}, "one", false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			shell := exec.CommandContext(t.Context(), "/bin/sh", "-ec", withGate(c.setup).Script)
			shell.Dir = dir
			shell.Env = append(shell.Environ(), "MAYFLY_LOG_DIR="+dir, "MAYFLY_CHECKPOINT_DIR=/a b", "MAYFLY_OUTPUT_DIR=/c")
			stdout, err := shell.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, shell.Start())

			// A byte at a time, as the log's chunks may end anywhere.
			var finder gateFinder
			var output, gate string
			for one := make([]byte, 1); gate == ""; {
				if _, err := stdout.Read(one); err != nil {
					break
				}
				output, gate = output+string(one), finder.scan(string(one))
			}
			assert.Equal(t, c.output, gateLine.ReplaceAllString(output, ""))
			if c.gated {
				dirs, err := directoriesAt(gate)
				require.NoError(t, err)
				assert.Equal(t, directories{rehearsal.WorkDir: dir, rehearsal.CheckpointDir: "/a b", rehearsal.OutputDir: "/c"}, dirs)
				require.NoError(t, os.Remove(gate))
			}
			assert.Equal(t, c.gated, shell.Wait() == nil)
		})
	}
}

func TestAFileBelongsToTheInnermostDirectory(t *testing.T) {
	disk := t.TempDir()
	for _, path := range []string{"train.py", "__pycache__/a.pyc", "out/result", "out/ckpt/1/model", "out/ckpt/1/.mayfly-saved"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(disk, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(disk, path), nil, 0o644))
	}
	require.NoError(t, os.Symlink("out", filepath.Join(disk, "link")))
	work := filepath.Join(t.TempDir(), "work")
	require.NoError(t, os.Symlink(disk, work))

	all, err := directories{rehearsal.WorkDir: work, rehearsal.OutputDir: work + "/out", rehearsal.CheckpointDir: work + "/out/ckpt"}.list()
	require.NoError(t, err)
	assert.ElementsMatch(t, []rehearsal.Place{
		{Directory: rehearsal.WorkDir, Path: "train.py"}, {Directory: rehearsal.WorkDir, Path: "link"},
		{Directory: rehearsal.OutputDir, Path: "result"}, {Directory: rehearsal.CheckpointDir, Path: "1/model"},
	}, slices.Collect(maps.Keys(all)))
}

func TestADiskThatIsGoneIsNotTakenForEmpty(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	_, err := directories{rehearsal.WorkDir: gone, rehearsal.OutputDir: gone, rehearsal.CheckpointDir: gone}.list()
	assert.Error(t, err)
}

func TestACheckpointIsRewrittenOnlyOnceAllItsFilesAre(t *testing.T) {
	disk := t.TempDir()
	dirs := directories{rehearsal.WorkDir: disk, rehearsal.OutputDir: disk, rehearsal.CheckpointDir: disk}
	model, log := filepath.Join(disk, "step-1", "model"), filepath.Join(disk, "step-1", "log")
	require.NoError(t, os.Mkdir(filepath.Dir(model), 0o755))
	require.NoError(t, os.WriteFile(model, nil, 0o644))
	require.NoError(t, os.WriteFile(log, nil, 0o644))
	found, err := dirs.read(func(rehearsal.Place, entry) bool { return true })
	require.NoError(t, err)

	later := time.Now().Add(time.Minute)
	require.NoError(t, os.Chtimes(log, later, later))
	assert.False(t, dirs.allRewritten(found, "step-1"))
	require.NoError(t, os.Chtimes(model, later, later))
	assert.True(t, dirs.allRewritten(found, "step-1"))
	assert.False(t, dirs.allRewritten(found, "step-2"))
}
