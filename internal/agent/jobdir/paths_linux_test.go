package jobdir

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnAVMTheFilesAreOnTheScratchDiskUnderRealPaths(t *testing.T) {
	runtime.LockOSThread() // Never unlocked, so the thread ends with the test, and its mounts with it.
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("this needs the right to mount: %v", err)
	}
	require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	disk, root := t.TempDir(), resolved(t, t.TempDir())
	require.NoError(t, mountRoot(disk, root))
	defer func() {
		assert.NoError(t, RemoveLinks(root))
		assert.NoError(t, unix.Unmount(root, unix.MNT_DETACH))
	}()

	d := begin(t, NewSharedRoot(root, "vm"), attemptOf(t, "train"))
	model := filepath.Join(d.Path(Checkpoints), "model")
	require.NoError(t, os.WriteFile(model, nil, 0o600))
	assert.Equal(t, model, resolved(t, model))
	assert.FileExists(t, filepath.Join(disk, "jobs", model[len(root):]))
	assert.NoError(t, os.Link(model, filepath.Join(d.Scratch, "staged")))
	assert.NoError(t, os.Rename(d.Path(Checkpoints), d.Previous))
}
