package transfer_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/test/fixture"
)

// inner returns a folder to write in, and the one around it, which must stay as it is.
func inner(t *testing.T) (*os.Root, string) {
	outer := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(outer, "in"), 0o755))
	root, err := os.OpenRoot(filepath.Join(outer, "in"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root, outer
}

func TestAnArchiveCannotWriteOutsideItsFolder(t *testing.T) {
	for name, headers := range map[string][]tar.Header{
		"by name":        {{Name: "../escaped"}},
		"through a link": {{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "up/escaped"}},
		"over a link":    {{Name: "file", Typeflag: tar.TypeSymlink, Linkname: "../escaped"}, {Name: "file"}},
	} {
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		entries := tar.NewWriter(zipped)
		for _, header := range headers {
			require.NoError(t, entries.WriteHeader(&header))
		}
		require.NoError(t, errors.Join(entries.Close(), zipped.Close()))
		root, outer := inner(t)
		require.Error(t, transfer.Extract(&archive, root), name)
		assert.NoFileExists(t, filepath.Join(outer, "escaped"), name)
	}
}

func TestAnObjectCannotWriteOutsideItsFolder(t *testing.T) {
	mover := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket}
	_, err := mover.Bucket.Write(t.Context(), "data/../escaped", nil, store.Always)
	require.NoError(t, err)
	objects, err := mover.Files(t.Context(), "data/")
	require.NoError(t, err)
	root, _ := inner(t)
	require.ErrorIs(t, mover.DownloadTree(t.Context(), objects, "data/", root, "sub"), transfer.ErrUnsafePath)
}

func TestOddOutputIsStoredOrNamed(t *testing.T) {
	mover, dir := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket}, t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	require.NoError(t, errors.Join(
		os.Mkdir(in("real"), 0o755), os.WriteFile(in("real/a #1?%"), nil, 0o644), os.WriteFile(in("two\nlines"), nil, 0o644),
		os.Symlink("real", in("alias")), os.Symlink(".", in("circle")), os.Symlink("nowhere", in("dangling")), syscall.Mkfifo(in("fifo"), 0o644)))
	var mu sync.Mutex
	var warnings []string
	warn := func(warning string) {
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, warning)
	}
	files, err := transfer.ListTree(dir, warn)
	require.NoError(t, err)
	require.NoError(t, mover.UploadFiles(t.Context(), dir, files, "out/", warn))
	objects, err := mover.Files(t.Context(), "out/")
	require.NoError(t, err)
	var names []string
	for _, object := range objects {
		names = append(names, object.Name)
	}
	assert.Equal(t, []string{"out/alias/a #1?%", "out/real/a #1?%", "out/two%0Alines"}, names)
	assert.Len(t, warnings, 4)
}

// contents maps each file under a root to its content, and each empty folder to "/".
func contents(t *testing.T, root *os.Root) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.IsDir() {
			content, err := root.ReadFile(path)
			found[path] = string(content)
			return err
		}
		below, err := fs.ReadDir(root.FS(), path)
		if len(below) == 0 {
			found[path] = "/"
		}
		return err
	}))
	return found
}

func download(t *testing.T, mover transfer.Mover, prefix string) map[string]string {
	objects, err := mover.Objects(t.Context(), prefix)
	require.NoError(t, err)
	root, _ := inner(t)
	require.NoError(t, mover.DownloadTree(t.Context(), objects, prefix, root, "."))
	return contents(t, root)
}

func TestMarkersBecomeFoldersAndNoTwoNamesOne(t *testing.T) {
	var warnings []string
	mover := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket, Warn: func(w string) { warnings = append(warnings, w) }}
	for name, content := range map[string]string{
		"": "", "train": "", "train/a": "1", "slash/": "", "spark_$folder$": "", "empty": "",
		"x/a.txt": "plain", "x//a.txt": "doubled", "x/./a.txt": "dotted", "/lead": "2", "both": "file", "both/b": "3",
	} {
		_, err := mover.Bucket.Write(t.Context(), "data/"+name, []byte(content), store.Always)
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]string{
		"train/a": "1", "slash": "/", "spark": "/", "empty": "",
		"x/a.txt": "plain", "x/a~2.txt": "dotted", "x/a~3.txt": "doubled", "lead": "2", "both~2": "file", "both/b": "3",
	}, download(t, mover, "data/"))
	assert.Len(t, warnings, 3)
}

func TestEmptyFoldersAndEscapedNamesComeBack(t *testing.T) {
	mover := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket}
	root, _ := inner(t)
	require.NoError(t, root.MkdirAll("model/variables", 0o755))
	for name, content := range map[string]string{"a\nb": "1", "a%0Ab": "2", "\n%0A": "3", "%0A\n": "4"} {
		require.NoError(t, root.WriteFile(name, []byte(content), 0o644))
	}
	files, err := transfer.ListTree(root.Name(), nil)
	require.NoError(t, err)
	require.NoError(t, mover.UploadFiles(t.Context(), root.Name(), files, "out/", func(string) {}))
	assert.Equal(t, map[string]string{"model/variables": "/", "a%0Ab%": "1", "a%0Ab": "2", "%0A%250A": "3", "%250A%0A": "4"}, download(t, mover, "out/"))
}

func TestNamesTooLongForADiskComeBackShorter(t *testing.T) {
	mover := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket}
	long := strings.Repeat("é", 140)
	for name, content := range map[string]string{long + "1.txt": "1", long + "2.txt": "2", long + "/a.txt": "3", long + "/b.txt": "4"} {
		_, err := mover.PutBytes(t.Context(), []byte(content), "out/"+name)
		require.NoError(t, err)
	}
	var contents []string
	for name, content := range download(t, mover, "out/") {
		assert.Regexp(t, `^é+~\w+(/[ab])?\.txt$`, name)
		contents = append(contents, content)
	}
	assert.ElementsMatch(t, []string{"1", "2", "3", "4"}, contents)
}
