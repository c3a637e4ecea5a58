package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// copiedBytes is how much of the working directory each task gets a copy of, smallest files first. The rest is
// linked: to copy a large input for every task would leave the GPU waiting.
const copiedBytes = 1 << 30

// stock is a lane's own workspace, in which nothing runs. Each task's is filled from it.
type stock struct {
	*workspace
	files []stocked
	// last holds, for each slot, the directories of the task that it ran last.
	last []*directories
}

// stocked is an entry of the working directory, as it was fetched.
type stocked struct {
	path string
	fs.FileInfo
}

func (m thisMachine) Stock(ctx context.Context, brief Brief) (Stock, error) {
	dirs, err := m.laneDirectories(brief, brief.Lane.Array, brief.Lane.Number)
	if err != nil {
		return nil, err
	}
	w, err := m.workspace(brief, dirs)
	if err == nil {
		err = w.Fetch(ctx)
	}
	if err != nil {
		return nil, err
	}
	s := &stock{workspace: w, last: make([]*directories, len(w.slots))}
	top := w.dirs.stored(workDir)
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == top {
			return err
		}
		info, err := entry.Info()
		s.files = append(s.files, stocked{path[len(top):], info})
		return err
	})
	// Directories come first, and stay in their order.
	slices.SortStableFunc(s.files, func(a, b stocked) int { return cmp.Compare(a.weight(), b.weight()) })
	return s, err
}

func (f stocked) weight() int64 {
	if f.IsDir() {
		return -1
	}
	return f.Size()
}

func (s *stock) Workspace(brief Brief) (Workspace, error) {
	if err := s.clearSlot(brief); err != nil {
		return nil, err
	}
	dirs, err := s.directories(brief)
	if err != nil {
		return nil, err
	}
	dirs.lane, s.last[brief.Slot] = &s.dirs, &dirs
	w, err := s.thisMachine.workspace(brief, dirs)
	if err != nil {
		return nil, err
	}
	w.secrets, w.devices = s.secrets, s.slots[brief.Slot]
	w.Hide(w.secrets)
	if s.container != nil {
		w.container = &container{engine: s.container.engine, image: s.container.image}
	}
	return taskWorkspace{w, s}, nil
}

// clearSlot removes what the slot's last task left, but for what the next may restore from.
func (s *stock) clearSlot(next Brief) error {
	last := s.last[next.Slot]
	if last == nil {
		return nil
	}
	if len(next.Restore) > 0 {
		last.keepPrevious()
	}
	errs := []error{s.site.remove(filepath.Base(last.job))}
	for _, name := range last.redirected {
		errs = append(errs, s.site.remove(name))
	}
	return errors.Join(errs...)
}

// taskWorkspace fetches from the stock.
type taskWorkspace struct {
	*workspace
	stock *stock
}

func (w taskWorkspace) Fetch(ctx context.Context) error {
	var total int64
	for _, file := range w.stock.files {
		from, to := w.stock.dirs.stored(workDir)+file.path, w.dirs.stored(workDir)+file.path
		total += max(file.weight(), 0)
		if err := cmp.Or(ctx.Err(), file.give(from, to, total <= copiedBytes)); err != nil {
			return err
		}
	}
	return nil
}

func (f stocked) give(from, to string, copied bool) error {
	switch {
	case f.IsDir():
		return os.Mkdir(to, f.Mode().Perm()|0o700)
	case f.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to))
	case copied:
		return errors.Join(copyFile(from, to, f.Mode().Perm()), os.Chtimes(to, f.ModTime(), f.ModTime()))
	}
	if now, err := os.Stat(from); err != nil || now.Size() != f.Size() || !now.ModTime().Equal(f.ModTime()) {
		return &ending{kind: protocol.EndMoved, message: fmt.Sprintf(
			"the VM is replaced: a task has written to %q, which its tasks share, as it is past the first GB of the working directory; write to a copy", f.path[1:])}
	}
	return os.Link(from, to)
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err != nil {
		err = fmt.Errorf("copy %s: %w", from, err)
	}
	return errors.Join(err, target.Close())
}
