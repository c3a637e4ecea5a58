package watch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
)

// freezeShare keeps a running job frozen for at most a hundredth of its time, once freezeCredit is used up.
const freezeShare, freezeCredit = 100, 5 * time.Minute

// capture is a snapshot.Capture of one look.
type capture struct {
	*survey
	held     map[string]*heldFile
	baseline baseline
	// commits holds the stamp of each commit file that the snapshot answers, by its path on the disk.
	commits map[string]stamp
}

// Capture implements snapshot.Source. It first tries without disturbing the job: if all is the same after the files
// are held as before, that was one moment. A job whose files keep changing is frozen.
func (w *Watcher) Capture(plan func(snapshot.View, []snapshot.Entry) []string) (snapshot.Capture, error) {
	w.mu.Lock()
	s := w.last
	if s == nil {
		w.mu.Unlock()
		return nil, snapshot.ErrMoved
	}
	var c *capture
	err := snapshot.ErrMoved
	if !slices.ContainsFunc(s.files, isLive) {
		c, err = s.capture(plan)
	}
	mayFreeze := w.stage > running || time.Until(w.freezesPaidAt) < freezeCredit
	w.mu.Unlock()
	if errors.Is(err, snapshot.ErrMoved) && mayFreeze {
		c, err = w.captureFrozen(s.asked, plan)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// isLive reports whether a file may change at any place, and without its times showing it.
func isLive(n *node) bool {
	return n.unfinished == nil && n.writer != noWriter && (n.writer == readsAndWrites || n.editedInPlace)
}

func (w *Watcher) captureFrozen(asked *snapshot.Checkpoint, plan func(snapshot.View, []snapshot.Entry) []string) (*capture, error) {
	// Before the lock, which Signalling takes while it has the job frozen.
	began := time.Now()
	if w.Freeze != nil {
		defer w.Freeze()()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	defer func() { w.freezesPaidAt = latest(w.freezesPaidAt, began).Add(freezeShare * time.Since(began)) }()
	was := w.last
	s := w.survey(asked, false)
	if s.view.Obstacle != "" || (was != nil && s.view.Part != was.view.Part) {
		return nil, snapshot.ErrMoved
	}
	return s.capture(plan)
}

func (s *survey) capture(plan func(snapshot.View, []snapshot.Entry) []string) (*capture, error) {
	c := &capture{survey: s, held: map[string]*heldFile{}, commits: map[string]stamp{}}
	byPath := map[string]*node{}
	for _, file := range s.files {
		byPath[file.path] = file
		if file.Name() == snapshot.CommitFile && !s.isLeftOut(file) {
			c.commits[file.onDisk] = file.stamp
		}
	}
	entries, sizes := s.entries(), map[*node]int64{}
	for i := range entries {
		if file := byPath[entries[i].Path]; file != nil {
			if err := s.fit(&entries[i], file); err != nil {
				return nil, err
			}
			sizes[file] = entries[i].Size
		}
	}
	var wanted []*node
	for _, name := range plan(s.view, entries) {
		wanted = append(wanted, byPath[name])
	}
	err := c.hold(wanted, sizes)
	if err == nil && !s.isUnchanged() {
		err = snapshot.ErrMoved
	}
	if err != nil {
		c.Release()
		return nil, err
	}
	c.baseline = s.baseline()
	return c, nil
}

// fit cuts an entry to its file's whole lines, and gives it a version of its own if its stamp cannot be trusted.
func (s *survey) fit(entry *snapshot.Entry, n *node) error {
	if (isLive(n) && !n.database) || s.isRacy(n) {
		entry.Version = rand.Uint64() //nolint:gosec // It need only differ.
	}
	if !n.toLastLine {
		return nil
	}
	file, err := n.open()
	if err == nil {
		defer file.Close()
		entry.Size, err = wholeLines(file, n.Size())
	}
	if err != nil {
		return snapshot.ErrMoved
	}
	return nil
}

// isRacy reports whether a file is so new that another write could share its tick of the clock.
func (s *survey) isRacy(n *node) bool { return s.now.Sub(n.changedAt) < commitSettleTime/2 }

// isUnchanged reads the directories again. Logs may have grown, and so may one other file: it had its earlier length
// while all the rest was as it is.
func (s *survey) isUnchanged() bool {
	again := (&survey{Watcher: s.Watcher, asked: s.asked}).readDirectories()
	if len(again) != len(s.nodes) {
		return false
	}
	grown := 0
	for i, now := range again {
		was := s.nodes[i]
		switch {
		case now.path != was.path:
			return false
		case now.IsDir() || s.isLeftOut(was) || stampOf(now).sameContent(stampOf(was)):
		case (!was.isAppended() && !was.toLastLine) || now.Size() < was.Size():
			return false
		case was.role != roleLog:
			grown++
		}
	}
	return grown <= 1
}

// Open implements snapshot.Capture.
func (c *capture) Open(path string) (transfer.File, error) { return c.held[path].reader() }

// Verify implements snapshot.Capture.
func (c *capture) Verify() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	for _, file := range c.held {
		if !file.isIntact() {
			file.node.mustCopy, err = true, fmt.Errorf("%w: %s", snapshot.ErrMoved, file.node)
		}
	}
	return err
}

// AwaitNewer implements snapshot.Capture. Its looks also keep the files' histories whole during a long upload.
func (c *capture) AwaitNewer(ctx context.Context, onlyOnStop bool) bool {
	for gax.Sleep(ctx, settleTime) == nil {
		view := c.Look(nil)
		c.mu.Lock()
		counts := !onlyOnStop || c.stage > running && c.stage != succeeded
		c.mu.Unlock()
		if counts && view.Obstacle == "" && view.News == snapshot.NewCheckpoint && view.Checkpoint.WrittenAt.After(c.view.Checkpoint.WrittenAt) {
			return true
		}
		c.Await(ctx)
	}
	return false
}

// Release implements snapshot.Capture.
func (c *capture) Release() {
	var bytes int64
	for _, file := range c.held {
		bytes += file.size
		file.release()
	}
	if c.held = nil; bytes > memoryForCopies {
		debug.FreeOSMemory() // The upload's buffers would else stay with the agent until the next one.
	}
}

// Settle implements snapshot.Capture.
func (c *capture) Settle(durable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved, c.readySince, c.last = c.baseline, time.Time{}, nil
	c.hasSnapshot = true
	for marker, was := range c.commits {
		answer := filepath.Join(filepath.Dir(marker), snapshot.SavedFile)
		if info, err := os.Lstat(marker); durable && err == nil && stampOf(info).sameContent(was) {
			// It may be there already, or the job may be removing the directory.
			if file, err := os.OpenFile(answer, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
				_ = file.Close()
			}
		}
	}
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) }
