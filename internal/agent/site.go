package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/system"
)

const (
	// ownerFile, in a job's directory, names the VM that made it.
	ownerFile = ".vm"
	// takePatience outlasts a VM that holds a directory only to remove it.
	takePatience = 2 * time.Second
	takePoll     = 10 * time.Millisecond
)

var errInUse = errors.New("another job is using it")

// Site is one VM's use of the folder in which jobs have their directories. Those are real directories, named by
// the job alone, so that their paths are the same on every VM even after links are resolved.
//
// The VMs of a local cloud share the folder. So a directory is locked while an attempt uses it, or while it is
// being removed, and a VM that comes to an unlocked one of another's replaces it.
type Site struct {
	root, vm string

	mu sync.Mutex
	// held has the locked directories of each job, by their names.
	held map[string]map[string]*os.File
}

// NewSite touches nothing yet.
func NewSite(root, vm string) *Site {
	return &Site{root: root, vm: vm, held: map[string]map[string]*os.File{}}
}

func (s *Site) path(name string) string { return filepath.Join(s.root, name) }

// own is for the agent's files. It is on the jobs' mount, as files are linked and renamed between the two.
func (s *Site) own() string { return s.path(".agent-" + s.vm) }

// hold gives a job a directory until leave. What this VM had there stays.
func (s *Site) hold(jobID, name string) error {
	s.mu.Lock()
	holds := s.held[jobID][name] != nil
	s.mu.Unlock()
	if holds {
		return nil
	}
	dir, err := s.take(name, takePatience)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[jobID] == nil {
		s.held[jobID] = map[string]*os.File{}
	}
	s.held[jobID][name] = dir
	return nil
}

func (s *Site) leave(jobID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, dir := range s.held[jobID] {
		system.Unlock(dir)
	}
	delete(s.held, jobID)
}

// take returns a directory of this VM's, locked.
func (s *Site) take(name string, patience time.Duration) (*os.File, error) {
	if _, err := os.Readlink(s.path(name)); err == nil {
		_ = os.Remove(s.path(name)) // An earlier release's agent made it. If it stays, lock says so.
	}
	for deadline := time.Now().Add(patience); ; {
		dir, err := s.lock(name)
		switch {
		case err == nil && s.owns(name):
			return dir, nil
		case err == nil:
			err = s.discard(name, dir)
		case errors.Is(err, fs.ErrNotExist):
			err = s.create(name)
		case errors.Is(err, errInUse) && time.Now().Before(deadline):
			time.Sleep(takePoll)
			err = nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.path(name), err)
		}
	}
}

func (s *Site) lock(name string) (*os.File, error) {
	dir, err := os.OpenFile(s.path(name), os.O_RDONLY|system.NoWaitNoFollow, 0)
	if err != nil {
		return nil, err
	}
	locked := system.TryLock(dir)
	// Whoever had the lock before may have put another directory in its place.
	opened, _ := dir.Stat()
	named, _ := os.Lstat(s.path(name))
	if !locked || !os.SameFile(opened, named) {
		system.Unlock(dir)
		return nil, errInUse
	}
	return dir, nil
}

func (s *Site) owns(name string) bool {
	owner, _ := os.ReadFile(filepath.Join(s.path(name), ownerFile)) // Without one it is nobody's.
	return string(owner) == s.vm
}

func (s *Site) scratch() (string, error) {
	if err := os.MkdirAll(s.own(), 0o777); err != nil {
		return "", err
	}
	return os.MkdirTemp(s.own(), "moving-")
}

// create has a directory appear with its owner already in it. It is no error if another VM was quicker.
func (s *Site) create(name string) error {
	dir, err := s.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(os.Chmod(dir, 0o755), os.WriteFile(filepath.Join(dir, ownerFile), []byte(s.vm), 0o644)); err != nil {
		return err
	}
	if err := os.Rename(dir, s.path(name)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// discard removes a locked directory. Its name is free at once, however long the rest takes.
func (s *Site) discard(name string, dir *os.File) error {
	bin, err := s.scratch()
	if err == nil {
		_ = os.Remove(shortcutTo(s.path(name))) // Most have none.
		err = os.Rename(s.path(name), filepath.Join(bin, name))
		defer RemoveTree(bin) //nolint:errcheck // What is left goes with the VM.
	}
	system.Unlock(dir)
	return err
}

// remove discards a directory, unless it is in use or another VM has taken its place.
func (s *Site) remove(name string) error {
	if !s.owns(name) {
		return nil
	}
	dir, err := s.lock(name)
	if errors.Is(err, errInUse) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !s.owns(name) {
		system.Unlock(dir)
		return nil
	}
	return s.discard(name, dir)
}

// Erase removes all that is the VM's. Its agent must be gone.
func (s *Site) Erase() error {
	entries, _ := os.ReadDir(s.root) // No job may ever have run.
	var errs []error
	for _, entry := range entries {
		errs = append(errs, s.remove(entry.Name()))
	}
	return errors.Join(append(errs, RemoveTree(s.own()))...)
}
