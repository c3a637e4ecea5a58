// Package queue keeps the admission.Ledger, which shares the operator's caps out among jobs.
//
// A job saves its request in its own record, and then leaves a note. Storage takes one write a second for a name, so
// the handler whose note is the oldest enters every job that has left one, in one write of the ledger.
package queue

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// staleNote is when the handler of the oldest note is taken for dead.
	staleNote = 10 * time.Second
	// servingLimit is how long one handler goes on answering the notes of others.
	servingLimit = time.Minute
)

// Queue serves one deployment.
type Queue struct {
	Control store.Objects
	Caps    admission.Caps
	Now     func() time.Time
	Log     *slog.Logger
	// Tell visits a job whose place in the ledger has changed. If that job asks again, it must do so with Note.
	Tell func(ctx context.Context, id string, ledger *admission.Ledger) error
}

// Note leaves word that a job's request has changed, for a handler that is already serving the queue.
func (q Queue) Note(ctx context.Context, key protocol.Key) error {
	return store.Touch(ctx, q.Control, protocol.QueueNoteName(key, q.Now()))
}

// Ask leaves a note, and serves the queue if no other handler is doing so.
func (q Queue) Ask(ctx context.Context, key protocol.Key) error {
	own := protocol.QueueNoteName(key, q.Now())
	if err := store.Touch(ctx, q.Control, own); err != nil {
		return err
	}
	notes, err := q.notes(ctx)
	if err == nil && len(notes) > 0 && (notes[0].Name == own || q.Now().Sub(notes[0].Updated) > staleNote) {
		_, err = q.serve(ctx, nil, notes, nil)
	}
	if err != nil {
		q.Log.Warn("the queue is left to the sweep", "error", err)
	}
	return nil
}

func (q Queue) notes(ctx context.Context) ([]store.Object, error) {
	return store.Collect(q.Control.List(ctx, protocol.QueueNotePrefix, ""))
}

// Sweep lets a new month or a changed cap take effect, and takes back the share of any job that is no longer active.
// It returns the ledger, or nil if there are no caps.
func (q Queue) Sweep(ctx context.Context, markers []store.Object) (*admission.Ledger, error) {
	if !q.Caps.Any() {
		return nil, nil
	}
	active := map[protocol.Key]bool{}
	for _, marker := range markers {
		active[protocol.MarkedKey(marker.Name)] = true
	}
	notes, err := q.notes(ctx)
	if err != nil {
		return nil, err
	}
	return q.serve(ctx, nil, notes, active)
}

// serve enters the jobs given, and answers notes until there are none. Active, if it is given, holds the jobs that have a marker.
func (q Queue) serve(ctx context.Context, keys []protocol.Key, notes []store.Object, active map[protocol.Key]bool) (*admission.Ledger, error) {
	began := q.Now()
	for {
		for _, note := range notes {
			keys = append(keys, protocol.NotedJob(note.Name))
		}
		before, after, err := q.enter(ctx, keys, active)
		if err != nil {
			return nil, err
		}
		// A job that was missed asks again, when it finds the ledger behind.
		deleteErr := parallel.Each(notes, func(note store.Object) error { return q.Control.Delete(ctx, note.Name) })
		changed := changedEntries(before, after)
		tellErr := parallel.Each(changed, func(id string) error { return q.Tell(ctx, id, &after) })
		err = errors.Join(deleteErr, tellErr)
		if err != nil || len(keys)+len(changed) == 0 || q.Now().Sub(began) > servingLimit {
			return &after, err
		}
		notes, err = q.notes(ctx)
		if err != nil || len(notes) == 0 {
			return &after, err
		}
		keys, active = nil, nil
	}
}

// changedEntries returns the jobs that have something to hear.
func changedEntries(before, after admission.Ledger) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after.Entries)), func(id string) bool {
		was, is := before.Entries[id], after.Entries[id]
		same := was.Ticket == is.Ticket && was.Granted == is.Granted && was.Why == is.Why && (was.Yield || !is.Yield)
		return same || !is.Open
	})
}
