package controller

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// SpendQuery says how to read the cost ledger.
type SpendQuery struct {
	Market placement.Market
	Now    time.Time
	// Since spares the pages that were full before it. Some older entries may be returned even so.
	Since time.Time
	// FromRecords reads every job's record, and nothing of the ledger.
	FromRecords bool
}

// pageSlack allows for an entry that is billed beyond its filing, and for clocks that differ.
const pageSlack = time.Hour

// spendReader gathers entries. Of two for one job, the later stands.
type spendReader struct {
	Shelf
	SpendQuery

	mu      sync.Mutex
	entries []ledger.Entry
	places  map[string]int
}

// Spend returns what every job has cost, finished or not. It reads in the order in which an entry moves, so that none slips past:
// the active jobs, the new entries, the pages. Beside an error it returns all that it could read.
func (s Shelf) Spend(ctx context.Context, q SpendQuery) ([]ledger.Entry, error) {
	r := &spendReader{Shelf: s, SpendQuery: q, places: map[string]int{}}
	if q.FromRecords {
		err := r.readIndex(ctx, protocol.IndexPrefix)
		return r.entries, err
	}
	activeErr := r.readEach(ctx, protocol.MarkerPrefix, "", func(marker store.Object) error {
		record, _, err := store.ReadJSON[job.Record](ctx, r.Control, protocol.RecordName(protocol.MarkedKey(marker.Name)))
		r.add(record.Entry(q.Market, q.Now))
		return err
	})
	looseErr := r.readEach(ctx, protocol.NewCostPrefix, "", func(loose store.Object) error {
		entry, _, err := store.ReadJSON[ledger.Entry](ctx, r.Control, loose.Name)
		r.add(entry)
		return err
	})
	backlog, err := r.readPages(ctx)
	if err == nil && backlog != "" {
		err = r.readIndex(ctx, backlog)
	}
	return r.entries, cmp.Or(activeErr, looseErr, err)
}

// SpendOf returns what one job has cost, from its record. A task has no VMs of its own.
func (s Shelf) SpendOf(ctx context.Context, id string, market placement.Market, now time.Time) ([]ledger.Entry, error) {
	r := &spendReader{Shelf: s, SpendQuery: SpendQuery{Market: market, Now: now}, places: map[string]int{}}
	err := r.readJob(ctx, protocol.KeyOf(id))
	return r.entries, err
}

func (r *spendReader) add(entries ...ledger.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		if place, known := r.places[e.ID]; known {
			r.entries[place] = e
		} else if len(e.Launches) > 0 {
			r.places[e.ID], r.entries = len(r.entries), append(r.entries, e)
		}
	}
}

// readEach passes over an object that has gone since it was listed.
func (r *spendReader) readEach(ctx context.Context, prefix, from string, read func(store.Object) error) error {
	objects, err := store.Collect(r.Control.List(ctx, prefix, from))
	if err != nil {
		return err
	}
	return each(objects, func(object store.Object) error { return store.Ignore(read(object), store.ErrNotFound) })
}

// readPages returns where in the index the jobs begin that no page has yet.
func (r *spendReader) readPages(ctx context.Context) (backlog string, err error) {
	pages, err := store.Collect(r.Control.List(ctx, protocol.CostPagePrefix, ""))
	if err != nil || len(pages) == 0 {
		return protocol.IndexPrefix, err
	}
	last := pages[len(pages)-1].Name
	pages = slices.DeleteFunc(pages, func(p store.Object) bool { return p.Name != last && p.Updated.Add(pageSlack).Before(r.Since) })
	err = each(pages, func(object store.Object) error {
		page, _, err := store.ReadJSON[ledger.Page[ledger.Entry]](ctx, r.Control, object.Name)
		if r.add(page.Entries...); object.Name == last {
			backlog = page.Backlog
		}
		if store.IsDamaged(err) {
			return fmt.Errorf("%w; delete everything under %s in the control bucket, and the ledger is made again from the records", err, protocol.CostPagePrefix)
		}
		return err
	})
	return backlog, err
}

func (r *spendReader) readIndex(ctx context.Context, from string) error {
	return r.readEach(ctx, protocol.IndexPrefix, from, func(indexed store.Object) error { return r.readJob(ctx, protocol.IndexedKey(indexed.Name)) })
}

func (r *spendReader) readJob(ctx context.Context, key protocol.Key) error {
	records, err := r.withLanes(ctx, key)
	for _, record := range records {
		r.add(record.Entry(r.Market, r.Now))
	}
	return err
}

// withLanes reads a job's record and, after it, those of its lanes.
func (s Shelf) withLanes(ctx context.Context, key protocol.Key) ([]job.Record, error) {
	record, _, err := store.ReadJSON[job.Record](ctx, s.Control, protocol.RecordName(key))
	records := []job.Record{record}
	for i := 0; err == nil && i < len(record.Array.Lanes); i++ {
		var lane job.Record
		lane, err = s.record(ctx, record.Array.Lanes[i].ID)
		records, err = append(records, lane), store.Ignore(err, store.ErrNotFound)
	}
	return records, err
}

// firstOf reads the start of a listing, and reports whether there is more.
func firstOf(listing iter.Seq2[store.Object, error], most int) (objects []store.Object, more bool, err error) {
	for object, err := range listing {
		if err != nil || len(objects) == most {
			return objects, err == nil, err
		}
		objects = append(objects, object)
	}
	return objects, false, nil
}
