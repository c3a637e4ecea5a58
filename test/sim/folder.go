package sim

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/test/sim/promise"
)

// keptOnDisk is how many checkpoints a script keeps before it rotates the oldest away.
const keptOnDisk = 2

func pathOf(step int) string { return fmt.Sprint("step-", step) }

func stepOf(path string) (step int) {
	_, _ = fmt.Sscanf(path, "step-%d", &step) // No path is step 0.
	return step
}

// stepOfFile takes a path in a snapshot.
func stepOfFile(name string) int { return stepOf(path.Base(path.Dir(name))) }

// folder is a job's two directories in memory: a snapshot.Source and a snapshot.Target. Its script commits.
type folder struct {
	w *workspace
	// files holds the content of each by its path in a snapshot, and versions tells one write from another.
	files    map[string]string
	versions map[string]uint64
	writes   uint64
	borrowed map[string]bool
	// commits holds when each step on this node was committed.
	commits map[int]time.Time
	// saved is the step of the last snapshot, and asked what the last look was for.
	saved int
	asked *snapshot.Checkpoint
	// changed is closed at the next commit. seen is the one that the last look found.
	changed, seen chan struct{}
}

func newFolder(w *workspace) *folder {
	return &folder{w: w, files: map[string]string{}, versions: map[string]uint64{}, commits: map[int]time.Time{}, changed: make(chan struct{})}
}

func (f *folder) contents(dir string) promise.Files {
	files := promise.Files{}
	for name, content := range f.files {
		if below, ok := strings.CutPrefix(name, dir+"/"); ok {
			files[below] = content
		}
	}
	return files
}

func (f *folder) write(name, content string) {
	f.writes++
	f.files[name], f.versions[name] = content, f.writes
	delete(f.borrowed, name)
}

func (f *folder) commit(step int, files promise.Files) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f.write(snapshot.CheckpointDir+"/"+name, files[name])
	}
	f.commits[step] = time.Now().Add(f.w.skew)
	maps.DeleteFunc(f.commits, func(old int, _ time.Time) bool { return old <= step-keptOnDisk })
	maps.DeleteFunc(f.files, func(name, _ string) bool { return stepOfFile(name) > 0 && stepOfFile(name) <= step-keptOnDisk })
	close(f.changed)
	f.changed = make(chan struct{})
}

// view describes the state as of a step, and lists it.
func (f *folder) view() (view snapshot.View, entries []snapshot.Entry, step int) {
	for committed := range f.commits {
		step = max(step, committed)
	}
	if f.asked != nil {
		view.Ahead, step = step > stepOf(f.asked.Path), stepOf(f.asked.Path)
	}
	if at, has := f.commits[step]; has {
		view.Commits, view.Part = true, snapshot.PartUnchanged
		view.Checkpoint = snapshot.Checkpoint{Path: pathOf(step), Resume: pathOf(step), Layout: snapshot.LayoutCommitted, WrittenAt: at, Numbered: true, Proved: true}
		if step > f.saved {
			view.News, view.Part = snapshot.NewCheckpoint, snapshot.PartFinished
		}
	}
	listed := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(f.files)) {
		if f.borrowed[name] || stepOfFile(name) > step {
			continue
		}
		top, _, _ := strings.Cut(name, "/")
		for _, dir := range []string{top, path.Dir(name)} {
			if !listed[dir] {
				entries, listed[dir] = append(entries, snapshot.Entry{Path: dir, Mode: fs.ModeDir | 0o755}), true
			}
		}
		own := stepOfFile(name) == step
		view.Checkpoint.Partial = view.Checkpoint.Partial || (own && strings.Contains(name, "-rank-"))
		entries = append(entries, snapshot.Entry{Path: name, Mode: 0o644, Size: int64(len(f.files[name])), Note: snapshot.Note{Version: f.versions[name], InCheckpoint: own, Work: own}})
	}
	return view, entries, step
}

func (f *folder) Start(restored snapshot.Restored) (entries []snapshot.Entry) {
	f.w.do(func() {
		f.borrowed, f.saved = maps.Clone(restored.Borrowed), stepOf(restored.Resume)
		for name := range f.files {
			if step := stepOfFile(name); step > 0 && !f.borrowed[name] {
				f.commits[step] = restored.WrittenAt
			}
		}
		_, entries, _ = f.view()
	})
	return entries
}

func (*folder) Signalling(snapshot.Outcome) {}
func (*folder) End(snapshot.Outcome)        {}
func (*folder) Close()                      {}

func (f *folder) Look(asked *snapshot.Checkpoint) (view snapshot.View) {
	f.w.do(func() {
		f.asked, f.seen = asked, f.changed
		view, _, _ = f.view()
	})
	return view
}

func (f *folder) Await(ctx context.Context) {
	var seen chan struct{}
	f.w.do(func() { seen = f.seen })
	select {
	case <-seen:
	case <-ctx.Done():
	}
	_ = f.w.act("poll", func(*dice) {}) // The real one is a moment late.
}

func (f *folder) Capture(plan func(snapshot.View, []snapshot.Entry) []string) (snapshot.Capture, error) {
	c := &capture{folder: f}
	var view snapshot.View
	var entries []snapshot.Entry
	var moved bool
	err := f.w.act("capture", func(*dice) {
		view, entries, c.step = f.view()
		c.held, c.hasPart, moved = maps.Clone(f.files), view.Part != snapshot.PartAbsent, f.asked != nil && f.seen != f.changed
		if !moved {
			f.w.vm.enter(saving, 30*time.Second)
		}
	})
	if err != nil || moved {
		return nil, snapshot.ErrMoved
	}
	wanted := plan(view, entries)
	maps.DeleteFunc(c.held, func(name, _ string) bool { return !slices.Contains(wanted, name) })
	return c, nil
}

type capture struct {
	*folder
	step    int
	hasPart bool
	held    map[string]string
}

func (c *capture) Open(name string) (transfer.File, error) { return fileOf(c.held[name]), nil }
func (*capture) Verify() error                             { return nil }

// AwaitNewer never gives way, as the files are too small for that to matter.
func (*capture) AwaitNewer(context.Context, bool) bool { return false }

func (c *capture) Release() {
	c.w.vm.world.do(func() {
		if c.w.vm.phase == saving {
			c.w.vm.phase = running
		}
	})
}

func (c *capture) Settle(durable bool) {
	_ = c.w.act("answer", func(*dice) { // A dead agent tells nobody.
		if c.hasPart {
			c.saved = c.step
		}
		if c.hasPart && durable {
			c.w.auditor.ToldSafe(c.w.run, c.step)
		}
	})
}

func (f *folder) Create(name string) (snapshot.TargetFile, error) {
	f.w.do(func() { f.files[name] = "" })
	return target{f, name}, nil
}

func (*folder) Complete([]snapshot.Entry) error { return nil }

func (f *folder) Clear() error {
	f.w.do(func() { clear(f.files) })
	return nil
}

type target struct {
	folder *folder
	name   string
}

func (t target) WriteAt(data []byte, offset int64) (int, error) {
	t.folder.w.do(func() {
		file := []byte(t.folder.files[t.name])
		file = append(file, make([]byte, max(int(offset)+len(data)-len(file), 0))...)
		copy(file[offset:], data)
		t.folder.files[t.name] = string(file)
	})
	return len(data), nil
}

func (target) Close() error { return nil }
