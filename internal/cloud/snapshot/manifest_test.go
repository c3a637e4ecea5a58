package snapshot

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// emptyFiles is a bucket with one manifest, in which every other object is empty.
type emptyFiles struct {
	transfer.Bucket
	manifest string
}

func (b emptyFiles) Read(context.Context, string) ([]byte, store.Generation, error) {
	return []byte(b.manifest), 1, nil
}

func (emptyFiles) Open(context.Context, string, store.Generation, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}

func describeTree(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		tree[path] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), info.Size())
		return nil
	}))
	return tree
}

// restoreBeside restores a manifest, and checks that nothing around the checkpoint directory has changed.
func restoreBeside(t *testing.T, manifest string) error {
	outer := t.TempDir()
	root, beside := filepath.Join(outer, "root"), filepath.Join(outer, "beside")
	require.NoError(t, os.Mkdir(root, 0o700))
	require.NoError(t, os.MkdirAll(filepath.Join(beside, "inner"), 0o750))
	before := describeTree(t, beside)

	_, err := Restorer{Mover: transfer.Mover{Bucket: emptyFiles{manifest: manifest}}, Target: Disk{Root: root}}.Restore(t.Context(), protocol.Snapshot{Path: "step"})
	// A manifest may leave directories that nobody can enter.
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		return err
	}))
	around, globErr := filepath.Glob(filepath.Join(outer, "*"))
	require.NoError(t, globErr)
	require.Equal(t, []string{beside, root}, around)
	require.Equal(t, before, describeTree(t, beside))
	return err
}

func manifestOf(entries ...string) string {
	return `{"version":1,"entries":[` + strings.Join(append([]string{dirEntry(".")}, entries...), ",") + "]}"
}

func fileEntry(path string) string { return fmt.Sprintf(`{"path":"%s","mode":420}`, path) }

func dirEntry(path string) string {
	return fmt.Sprintf(`{"path":"%s","mode":%d}`, path, fs.ModeDir|0o755)
}

func linkEntry(path, target string) string {
	return fmt.Sprintf(`{"path":"%s","mode":%d,"target":"%s"}`, path, fs.ModeSymlink|0o777, target)
}

var damagedManifests = map[string]string{
	"empty":                        `{}`,
	"cut short":                    `{"version":1,"entries":[`,
	"above":                        manifestOf(fileEntry("../../beside/new")),
	"absolute":                     manifestOf(fileEntry("/new")),
	"through a link":               manifestOf(linkEntry("out", "../../beside"), fileEntry("out/new")),
	"a directory by a link":        manifestOf(dirEntry("out"), linkEntry("out", "../../beside/inner")),
	"under a file":                 manifestOf(fileEntry("a"), fileEntry("a/b")),
	"twice by another name":        manifestOf(dirEntry("a"), fileEntry("./a")),
	"the marker":                   manifestOf(linkEntry(SavedFile, "../../beside/new")),
	"a link to nothing":            manifestOf(linkEntry("a", "")),
	"a zero byte":                  manifestOf(fileEntry(`a\u0000`)),
	"a long name":                  manifestOf(fileEntry(strings.Repeat("a", 256))),
	"resumed from above":           `{"version":2,"resume":"../beside","entries":[` + dirEntry(".") + "]}",
	"beside the job's directories": `{"version":4,"entries":[` + dirEntry("work") + "]}",
	"a link for a directory":       `{"version":4,"entries":[` + linkEntry(CheckpointDir, "../beside") + "]}",
	"the answer":                   `{"version":4,"entries":[` + dirEntry(CheckpointDir) + "," + linkEntry(CheckpointDir+"/"+SavedFile, "../../beside/new") + "]}",
	"resumed from nowhere":         `{"version":2,"entries":[` + dirEntry(".") + "]}",
	"larger than an object":        manifestOf(`{"path":"a","mode":420,"size":9000000000000000000}`),
	"in no pack":                   manifestOf(`{"path":"a","mode":420,"pack":1}`),
	"larger than its pack":         `{"version":2,"committed":true,"packs":[{}],"entries":[{"path":"a","mode":420,"size":1,"pack":1}]}`,
	"a pack too large to hold":     `{"version":2,"committed":true,"packs":[{"size":1000000000000}],"entries":[{"path":"a","mode":420,"size":1000000000000,"pack":1}]}`,
	"a device":                     manifestOf(fmt.Sprintf(`{"path":"a","mode":%d}`, fs.ModeDevice)),
}

var wholeManifest = manifestOf(dirEntry("a"), fileEntry("a/b"), linkEntry("a/c", "../../../beside"), `{"path":"d","mode":256,"modified":"2026-01-02T03:04:05.6Z"}`)

func TestADamagedManifestIsToldFromABrokenVM(t *testing.T) {
	require.NoError(t, restoreBeside(t, wholeManifest))
	for name, manifest := range damagedManifests {
		assert.ErrorIs(t, restoreBeside(t, manifest), ErrDamaged, name)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(wholeManifest)
	for _, manifest := range damagedManifests {
		f.Add(manifest)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		// Any other error would cost the job a VM, and the next VM would meet it again.
		if err := store.Ignore(restoreBeside(t, manifest), store.ErrTooNew); err != nil {
			require.ErrorIs(t, err, ErrDamaged)
		}
	})
}
