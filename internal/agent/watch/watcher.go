// Package watch follows a running job's checkpoint and output directories. It says when they are fit for a snapshot,
// what in them is unfinished, and which checkpoint is the newest; and it holds their files for the upload.
//
// Each look reads the directories (tree.go), brings each file's history up to date (history.go), judges the files
// (files.go) and the saves that they make up (saves.go, evidence.go), chooses the checkpoint (choose.go), and asks
// whether this is a good moment (moment.go, turns.go).
package watch

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

const (
	leastPoll, mostPoll = 100 * time.Millisecond, 5 * time.Second
	// lookShare keeps looking through a large tree to a twentieth of a core, once lookCredit is used up.
	// saveCredit is for the ends of saves, or the looks during one would leave none for when it counts.
	lookShare              = 20
	lookCredit, saveCredit = 20 * time.Second, 80 * time.Second
	// crashTime is how long before a command is found to have failed it may have died.
	crashTime = time.Second
)

// Options say what to watch.
type Options struct {
	// Checkpoints and Output are the job's directories. They may be one, or one may hold the other.
	Checkpoints, Output string
	// Staging is a directory of the agent's own, for copies.
	Staging string
	// Commits is for a job that is known to use snapshot.CommitFile, so that nothing else counts as a checkpoint.
	Commits bool
	// Grouped is for one node of several, whose checkpoints may lack the others' files.
	Grouped bool
	// Freeze, if it is set, holds the job still until thaw is called.
	Freeze func() (thaw func())
}

// stage is how far the job is from its end.
type stage int

const (
	running stage = iota
	signalled
	// stopped is after a signal, and failed after an exit of the job's own.
	stopped
	failed
	succeeded
)

// Watcher is a snapshot.Source for directories on a disk.
type Watcher struct {
	Options
	events *events

	mu    sync.Mutex
	stage stage
	// borrowed holds the paths that a restore brought from other nodes.
	borrowed map[string]bool
	// hasSnapshot means that the job has a snapshot, so that what it has is its own and did not just come with its code.
	hasSnapshot bool

	// writers holds the processes that have had files open.
	writers   []string
	histories map[string]*history
	// finished holds each save as it was when it was last found finished, and lately the last few of each series.
	finished map[string]*record
	lately   map[string][]*record
	// unjudged holds the last numbered directory of each series, whether or not it was ever finished.
	unjudged map[string]*record
	// streams holds the kinds of open file that saves have been seen to count on.
	streams   map[string]bool
	turns     turns
	saved     baseline
	startedAt time.Time
	// last is the latest look, and lookedAt when it began.
	last     *survey
	lookedAt time.Time
	// readySince is when only stillness was first wanting for a snapshot of the present kind of news.
	readySince time.Time
	readyFor   snapshot.News
	// lookCost is what the last look took.
	lookCost time.Duration
	// These are when the looks and the freezes so far will be down to their share of the time.
	looksPaidAt, freezesPaidAt time.Time
}

// New returns a Watcher, which must be closed. Until Start is called, all that it finds is news.
func New(options Options) *Watcher {
	return &Watcher{
		Options: options, events: newEvents(), startedAt: time.Now(),
		histories: map[string]*history{}, finished: map[string]*record{}, lately: map[string][]*record{},
		unjudged: map[string]*record{}, streams: map[string]bool{},
	}
}

// Close ends the watch.
func (w *Watcher) Close() { w.events.close() }

// Start implements snapshot.Source.
func (w *Watcher) Start(restored snapshot.Restored) []snapshot.Entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.borrowed, w.hasSnapshot = restored.Borrowed, restored.Prefix != ""
	if restored.Resume != "" {
		w.saved.path = path.Join(snapshot.CheckpointDir, restored.Path)
	}
	s := w.survey(nil, true)
	s.keepAsNewest()
	w.saved = s.baseline()
	w.saved.proved = restored.Resume != "" && !restored.Unverified
	w.last = nil
	return s.entries()
}

// Signalling implements snapshot.Source.
func (w *Watcher) Signalling(outcome snapshot.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if outcome == snapshot.Succeeded {
		return
	}
	s := w.survey(nil, false)
	for _, file := range s.files {
		file.interrupted = cmp.Or(file.writer, file.interrupted)
		// Nothing told of a crash beforehand.
		file.late = file.late || (outcome == snapshot.Failed && !file.restored && s.now.Sub(file.changedAt) < crashTime)
	}
	for _, v := range s.saves {
		if was := w.finished[v.key()]; was != nil && slices.ContainsFunc(v.files, isLate) {
			was.files = 0 // It is judged again.
		}
	}
	w.stage, w.last = max(w.stage, signalled), nil
}

// End implements snapshot.Source.
func (w *Watcher) End(outcome snapshot.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch outcome {
	case snapshot.Succeeded:
		w.stage = succeeded
	case snapshot.Failed:
		w.stage = failed
	default:
		w.stage = stopped
	}
	w.last = nil
}

// Look implements snapshot.Source.
func (w *Watcher) Look(asked *snapshot.Checkpoint) snapshot.View {
	w.mu.Lock()
	defer w.mu.Unlock()
	began := time.Now()
	view := w.survey(asked, false).view
	w.lookCost = time.Since(began)
	w.looksPaidAt = latest(w.looksPaidAt, began).Add(lookShare * w.lookCost)
	return view
}

// Await implements snapshot.Source. The kernel tells of most changes at once, and polling finds the rest.
func (w *Watcher) Await(ctx context.Context) {
	w.mu.Lock()
	poll, paidAt := min(max(leastPoll, lookShare*w.lookCost), mostPoll), w.looksPaidAt
	if w.last != nil && !w.last.changesAt.IsZero() {
		poll = min(poll, time.Until(w.last.changesAt))
	}
	w.mu.Unlock()

	began := time.Now()
	select {
	case <-w.events.changes():
	case <-time.After(poll):
	case <-ctx.Done():
	}
	for pause := commitSettleTime - time.Since(began); gax.Sleep(ctx, pause) == nil; pause = commitSettleTime {
		if owed := time.Until(paidAt); owed <= lookCredit || (owed <= saveCredit && w.events.mayHaveSaved()) {
			return
		}
	}
}

// IsBorrowed reports whether a file, by its path on the disk, is another node's and as the restore brought it.
func (w *Watcher) IsBorrowed(onDisk string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	relative, err := filepath.Rel(w.Checkpoints, onDisk)
	name := path.Join(snapshot.CheckpointDir, filepath.ToSlash(relative))
	return err == nil && w.histories[name] != nil && w.histories[name].isBorrowed()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
