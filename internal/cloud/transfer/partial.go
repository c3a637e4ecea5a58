package transfer

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"mayfly.dev/mayfly/internal/system"
)

const partialPrefix = ".mayfly-partial-"

// partial is the file that a download fills before it gets its name. No other download writes to it.
type partial struct {
	name string
	file *os.File
	// private means that no later download will find it.
	private bool
	// release lets others have the name, once the file has been renamed, removed or given up.
	release func()
}

// openPartial takes the name at which an earlier download of a path would have stopped or, if that is in use, one of its own.
func openPartial(root *os.Root, path string, mode fs.FileMode) (partial, error) {
	usual := filepath.Join(filepath.Dir(path), fmt.Sprintf("%s%016x", partialPrefix, xxhash.Sum64String(filepath.Base(path))))
	p := partial{name: usual}
	// The lock has a descriptor of its own, as the file is closed before it is renamed.
	lock, err := root.OpenFile(p.name, os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return p, err
	}
	p.release = func() { system.Unlock(lock) }
	if !system.TryLock(lock) || !isAt(root, p.name, lock) {
		p.name += "-" + rand.Text()
		p.private = true
	}
	if p.file, err = root.OpenFile(p.name, os.O_RDWR|os.O_CREATE, mode); err != nil {
		p.release()
		return p, err
	}
	if p.private && !system.TryLock(p.file) {
		_ = root.Remove(usual) // This file system has no locks, so nobody uses that name.
	}
	return p, nil
}

// isAt reports whether an open file still has a name. The lock's last holder may just have renamed it.
func isAt(root *os.Root, name string, file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := root.Lstat(name)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}
