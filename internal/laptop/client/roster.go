package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// rosterStep is how many new jobs one refresh reads, so that the newest can be shown before the rest are known.
	rosterStep = 500
	// rosterOverlap is how many known jobs in a row end a look at the index. It fits in a listing's first page.
	rosterOverlap = 100
	// rosterAudit is how often the look goes on regardless, for a job that was accepted long after it was published.
	rosterAudit = 5 * time.Minute
)

// Roster follows the newest jobs, and all unfinished ones, for a caller that asks again and again. It reads the
// record of a released job once. It is not for several goroutines at a time.
type Roster struct {
	control    store.Objects
	dataBucket string
	limit      int
	entries    map[protocol.Key]rosterEntry
	// listedAt is when the index was last read as far as the limit, leaving nothing unread.
	listedAt time.Time
	older    bool
}

type rosterEntry struct {
	status           job.Status
	lane, unreadable bool
}

// RosterView is what a roster knows.
type RosterView struct {
	// Jobs is newest first.
	Jobs []job.Status
	// Pending are yet to be read, and Unreadable are damaged or newer than this program.
	Pending, Unreadable int
	// Older means that there are finished jobs beyond the limit.
	Older bool
}

// Roster starts to follow the newest jobs, up to a limit.
func (c *Client) Roster(limit int) *Roster {
	return &Roster{control: c.control, dataBucket: c.Deployment.DataBucket, limit: limit, entries: map[protocol.Key]rosterEntry{}}
}

// Refresh reads what may have changed.
func (r *Roster) Refresh(ctx context.Context) (RosterView, error) {
	due, err := r.unreleased(ctx)
	if err != nil {
		return RosterView{}, err
	}
	whole := time.Since(r.listedAt) > rosterAudit
	unknown, err := r.unknown(ctx, whole)
	if err != nil {
		return RosterView{}, err
	}
	step := min(len(unknown), rosterStep)
	for _, key := range unknown[:step] {
		due[key] = true
	}
	listedAt := r.listedAt
	r.listedAt = time.Time{} // What is left unread lies behind known jobs, where only a whole look finds it.
	if err := r.read(ctx, due); err != nil {
		return RosterView{}, err
	}
	if step == len(unknown) {
		r.listedAt = listedAt
		if whole {
			r.listedAt = time.Now()
		}
	}
	view := r.view()
	view.Pending = len(unknown) - step
	return view, nil
}

func (r *Roster) unreleased(ctx context.Context) (map[protocol.Key]bool, error) {
	keys := map[protocol.Key]bool{}
	for key, entry := range r.entries {
		if !entry.status.Released && !entry.lane && !entry.unreadable {
			keys[key] = true
		}
	}
	markers, err := store.Collect(r.control.List(ctx, protocol.MarkerPrefix, ""))
	for _, marker := range markers {
		if key := protocol.MarkedKey(marker.Name); !r.entries[key].lane {
			keys[key] = true
		}
	}
	return keys, err
}

func (r *Roster) unknown(ctx context.Context, whole bool) (keys []protocol.Key, err error) {
	listed, knownInARow := 0, 0
	for object, err := range r.control.List(ctx, protocol.IndexPrefix, "") {
		if err != nil {
			return nil, err
		}
		if listed++; listed > r.limit {
			r.older = true
			break
		}
		key := protocol.IndexedKey(object.Name)
		if _, known := r.entries[key]; !known {
			keys, knownInARow = append(keys, key), 0
		} else if knownInARow++; knownInARow == rosterOverlap && !whole {
			break
		}
	}
	return keys, nil
}

func (r *Roster) read(ctx context.Context, keys map[protocol.Key]bool) error {
	type keyed struct {
		key    protocol.Key
		record records.Record
	}
	names := func(yield func(store.Object, error) bool) {
		for key := range keys {
			if !yield(store.Object{Name: string(key)}, nil) {
				return
			}
		}
	}
	for got, err := range inOrder(ctx, names, recordsAhead, func(ctx context.Context, object store.Object) (keyed, error) {
		key := protocol.Key(object.Name)
		record, err := records.Reader{Control: r.control}.Get(ctx, key)
		return keyed{key, record}, err
	}) {
		switch {
		case errors.Is(err, store.ErrNotFound):
			delete(r.entries, got.key) // A marker comes before its record.
		case errors.Is(err, store.ErrUnreadable):
			r.entries[got.key] = rosterEntry{unreadable: true}
		case err != nil:
			return err
		case got.record.Common().WorksFor != "":
			r.entries[got.key] = rosterEntry{lane: true}
		default:
			r.entries[got.key] = rosterEntry{status: got.record.Status(r.dataBucket, time.Now())}
		}
	}
	return nil
}

// view also forgets the released jobs that newer ones have pushed past the limit.
func (r *Roster) view() (view RosterView) {
	for entry := range maps.Values(r.entries) {
		if entry.unreadable {
			view.Unreadable++
		} else if !entry.lane {
			view.Jobs = append(view.Jobs, entry.status)
		}
	}
	slices.SortFunc(view.Jobs, func(a, b job.Status) int {
		return cmp.Or(b.SubmittedAt.Compare(a.SubmittedAt), cmp.Compare(a.ID, b.ID))
	})
	kept := min(len(view.Jobs), r.limit)
	for _, status := range view.Jobs[kept:] {
		if status.Released {
			delete(r.entries, protocol.KeyOf(status.ID))
			r.older = true
		} else {
			view.Jobs[kept] = status
			kept++
		}
	}
	view.Jobs, view.Older = view.Jobs[:kept], r.older
	return view
}
