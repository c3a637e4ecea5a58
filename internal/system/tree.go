package system

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// RemoveTree removes a directory that a job has used, even if it left parts of it read-only.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = MakeWritable(dir) // The second try reports what is still in the way.
	return os.RemoveAll(dir)
}

// MakeWritable lets any user write under dir, as an image may run as one that the VM does not know.
func MakeWritable(dir string, except ...string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains(except, path) {
			return fs.SkipDir
		}
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := info.Mode().Perm() | 0o666
		if entry.IsDir() || mode&0o100 != 0 {
			mode = 0o777
		}
		return os.Chmod(path, mode)
	})
}
