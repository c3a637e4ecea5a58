package formats

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestSnapshotsOfEarlierReleasesRestore(t *testing.T) {
	bucket := &fixture.Memory{}
	require.NoError(t, fs.WalkDir(os.DirFS("testdata"), "snapshots", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = bucket.Write(t.Context(), name, read(t, "testdata/"+name), store.IfAbsent)
		}
		return err
	}))
	for name, want := range map[string]struct {
		path  string
		rank  int
		files map[string]string
	}{
		"committed": {"run/step-1", 0, map[string]string{"model": "weights\n", "last": "weights\n", "nothing": "", snapshot.CommitFile: "", snapshot.SavedFile: ""}},
		"packed":    {"step-1", 0, map[string]string{"1": "1\n", "64": "64\n", snapshot.CommitFile: ""}},
		"unknown":   {"step-1", 0, map[string]string{"state": "1\n"}},
		"sharded":   {"step-1", 1, map[string]string{"shard0": "0\n", "shard1": "1\n", "own": "1\n", snapshot.CommitFile: ""}},
	} {
		root := t.TempDir()
		restorer := snapshot.Restorer{Mover: transfer.Mover{Bucket: bucket}, Target: snapshot.Disk{Root: root}, Rank: want.rank, Nodes: want.rank + 1}
		restored, err := restorer.Restore(t.Context(), protocol.Snapshot{Prefix: "snapshots/" + name + "/", Path: want.path})
		require.NoError(t, err, name)
		assert.Equal(t, want.path, restored.Resume, name)
		for file, content := range want.files {
			assert.Equal(t, content, string(read(t, filepath.Join(root, snapshot.CheckpointDir, want.path, file))), name)
		}
	}
}
