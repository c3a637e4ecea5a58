package workdir

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/laptop/shell"
)

func tree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func scan(t *testing.T, dir string) *Listing {
	listing, err := Scan(dir, Options{Env: shell.OfProcess(), MayflyHome: filepath.Join(dir, "home")})
	require.NoError(t, err)
	return listing
}

// kept lists the files that say "keep", and fails on any that says "drop".
func kept(t *testing.T, dir string) (count int) {
	for _, file := range scan(t, dir).Files {
		content, err := os.ReadFile(filepath.Join(dir, file.Path))
		require.NoError(t, err)
		assert.NotEqual(t, "drop", string(content), file.Path)
		if string(content) == "keep" {
			count++
		}
	}
	return count
}

func TestIgnoreRules(t *testing.T) {
	dir := tree(t, map[string]string{
		".git/info/exclude": "*.swp", ".git/HEAD": "drop", "a.swp": "drop", "home/token": "drop",
		".gitignore": "\ufeff*.log\r\n# comment\r\n/top\r\nbuild/\r\ndata\r\ndocs/**/draft\r\nruns/*\r\n!runs/best\r\n",
		"a.log":      "drop", "top": "drop", "sub/top": "keep", "build/out": "drop", "sub/build": "keep",
		"docs/draft": "drop", "docs/a/b/draft": "drop", "docs/final": "keep",
		"runs/1/x": "drop", "runs/best/x": "keep", "runs/best/x.log": "drop",
		"sub/.gitignore": "!wanted.log\nlocal", "sub/wanted.log": "keep", "sub/other.log": "drop", "sub/local": "drop", "local": "keep",
		".mayflyignore": "!data\rsecret.txt", "data/set": "keep", "data/noise.log": "drop", "sub/secret.txt": "drop",
	})
	assert.Equal(t, 7, kept(t, dir))
	assert.Equal(t, 3, kept(t, filepath.Join(dir, "sub")), "the repository's rules reach a workdir inside it")
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(filepath.Join(dir, "sub"), link))
	assert.Equal(t, 3, kept(t, link), "also through a link")
	assert.Contains(t, scan(t, dir).Omitted, Omission{Path: "build", Reason: ".gitignore: build/"})
}

func TestOneFileTooManyEndsTheScan(t *testing.T) {
	dir := tree(t, map[string]string{".gitignore": "*.log", "a.log": "", "code/a": "12345", "images/1": "1", "images/deep/2": "2", "images/3": "3", "z": ""})
	listing, err := scanUpTo(6, dir, Options{Env: shell.OfProcess()})
	require.NoError(t, err)
	assert.Equal(t, []Folder{{"code", 1, 5}, {"images", 3, 3}}, listing.LargestFolders(5))

	listing, err = scanUpTo(3, dir, Options{Env: shell.OfProcess()})
	require.ErrorContains(t, err, "over the limit of 3 files, and images/ alone has 2 or more")
	assert.Len(t, listing.Files, 4)
}

func TestCredentialsAreNotUploaded(t *testing.T) {
	dir := tree(t, map[string]string{".ssh/key": "drop", ".config/gcloud/token": "drop", "code/.env.example": "keep", "code/gha-creds-1f.json": "drop"})
	t.Setenv("HOME", dir)
	assert.Equal(t, 1, kept(t, dir))
}

func TestAnIgnoredFolderCanBeAWorkdir(t *testing.T) {
	dir := tree(t, map[string]string{".git/HEAD": "", ".gitignore": "*", "project/train.py": "keep"})
	assert.Equal(t, 1, kept(t, filepath.Join(dir, "project")))
}

func TestTheHashIsOfContentAlone(t *testing.T) {
	hash := func(change func(file string) error) string {
		dir := tree(t, map[string]string{"a": "1", "b/c": "2"})
		require.NoError(t, change(filepath.Join(dir, "a")))
		sum, err := scan(t, dir).Pack(io.Discard)
		require.NoError(t, err)
		return sum
	}
	plain := hash(func(string) error { return nil })
	assert.Equal(t, plain, hash(func(f string) error { return os.Chtimes(f, time.Unix(1, 0), time.Unix(1, 0)) }))
	assert.Equal(t, plain, hash(func(f string) error { return os.Chmod(f, 0o600) }))
	assert.NotEqual(t, plain, hash(func(f string) error { return os.Chmod(f, 0o755) }))
	assert.NotEqual(t, plain, hash(func(f string) error { return os.WriteFile(f, []byte("9"), 0o644) }))
	assert.NotEqual(t, plain, hash(func(f string) error { return os.Rename(f, f+"a") }))
}

func TestWhatIsPackedUnpacks(t *testing.T) {
	dir := tree(t, map[string]string{"src/é x.py": "code"})
	require.NoError(t, os.Symlink("src/é x.py", filepath.Join(dir, "link")))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	var archive bytes.Buffer
	_, err := scan(t, dir).Pack(&archive)
	require.NoError(t, err)

	root, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, transfer.Extract(&archive, root))
	content, err := root.ReadFile("link")
	require.NoError(t, err)
	assert.Equal(t, "code", string(content))
	assert.DirExists(t, filepath.Join(root.Name(), "empty"))
}
