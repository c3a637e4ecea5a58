package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// A job that is released leaves its costs in an object of its own, as one name takes only a write a second. The sweep adds
// these to the last page and then deletes them. So an entry may be in two places, but is never in none.

const (
	// filedAtOnce bounds a sweep's reads, of new entries and of the records from before there was a ledger.
	filedAtOnce = 1000
	// fullPage is the size from which a page gets no more entries.
	fullPage = 1 << 20
)

// Filing spares an idle sweep the look at the cost ledger. Its zero value is ready.
type Filing struct {
	// caughtUp means that the last sweep left nothing to file, and done that it also saw no job that could add any.
	caughtUp, done atomic.Bool
	// Rest does the same for stored data.
	Rest retention.Rest
}

// rawPage keeps the fields of an entry that this release does not know.
type rawPage = ledger.Page[json.RawMessage]

func (c *Controller) enterCosts(ctx context.Context, record *job.Record) error {
	entry := record.Entry(c.Policy.Market, c.Clock.Now())
	if len(entry.Launches) == 0 {
		return nil
	}
	return store.CreateJSON(ctx, c.Control, protocol.NewCostName(record.Key()), entry)
}

// fileCosts only makes the ledger quicker to read, so it does not fail the sweep.
func (c *Controller) fileCosts(ctx context.Context, jobsActive bool) {
	if !jobsActive && c.Filing.done.Load() {
		return
	}
	more, err := c.fileSome(ctx)
	if store.Ignore(err, store.ErrConflict) != nil {
		c.Log.Warn("costs not filed", "error", err)
	}
	c.Filing.done.Store(err == nil && !more && !jobsActive)
	c.Filing.caughtUp.Store(err == nil && !more)
}

func (c *Controller) fileSome(ctx context.Context) (more bool, err error) {
	loose, more, err := firstOf(c.Control.List(ctx, protocol.NewCostPrefix, ""), filedAtOnce)
	if err != nil || (len(loose) == 0 && c.Filing.caughtUp.Load()) {
		return false, err
	}
	name, last, err := c.openPage(ctx)
	if err != nil {
		return false, err
	}
	page := last.Value
	entries, filed, looseErr := c.readLoose(ctx, loose)
	page.Entries = slices.Concat(page.Entries, entries)
	var backlogErr error
	if page.Backlog != "" {
		entries, page.Backlog, backlogErr = c.readBacklog(ctx, page.Backlog)
		page.Entries = append(page.Entries, entries...)
	}
	if len(page.Entries) > len(last.Value.Entries) || page.Backlog != last.Value.Backlog {
		data, err := protocol.Rewrite(last.Bytes, last.Value, page)
		if err == nil {
			//mutant:write-costs
			_, err = c.Control.Write(ctx, name, data, last.Generation)
		}
		if err != nil {
			return false, err
		}
	}
	err = each(filed, func(name string) error { return c.Control.Delete(ctx, name) })
	return more || page.Backlog != "", errors.Join(looseErr, backlogErr, err)
}

// openPage returns the page to add to, which may not exist yet.
func (c *Controller) openPage(ctx context.Context) (string, store.Stored[rawPage], error) {
	pages, err := store.Collect(c.Control.List(ctx, protocol.CostPagePrefix, ""))
	if err != nil || len(pages) == 0 {
		return protocol.CostPageAfter(""), store.Stored[rawPage]{Value: rawPage{Version: protocol.Version, Backlog: protocol.IndexPrefix}}, err
	}
	name := pages[len(pages)-1].Name
	last, err := store.Load[rawPage](ctx, c.Control, name)
	if len(last.Bytes) >= fullPage {
		return protocol.CostPageAfter(name), store.Stored[rawPage]{Value: rawPage{Version: protocol.Version, Backlog: last.Value.Backlog}}, nil
	}
	return name, last, err
}

// readLoose returns the entries that could be read, and their names. One that is gone has been filed by another sweep.
func (c *Controller) readLoose(ctx context.Context, loose []store.Object) (entries []json.RawMessage, names []string, err error) {
	read := make([]json.RawMessage, len(loose))
	err = eachIndex(len(loose), func(i int) error {
		entry, err := store.Load[ledger.Entry](ctx, c.Control, loose[i].Name)
		read[i] = entry.Bytes
		return store.Ignore(err, store.ErrNotFound)
	})
	for i, entry := range read {
		if entry != nil {
			entries, names = append(entries, entry), append(names, loose[i].Name)
		}
	}
	return entries, names, err
}

// readBacklog makes the entries of some jobs from their records, and returns where to go on. A job that is not released will enter itself.
func (c *Controller) readBacklog(ctx context.Context, from string) (entries []json.RawMessage, next string, err error) {
	jobs, more, err := firstOf(c.Control.List(ctx, protocol.IndexPrefix, from), filedAtOnce)
	if err != nil {
		return nil, from, err
	}
	var mu sync.Mutex
	err = each(jobs, func(indexed store.Object) error {
		records, err := c.shelf().withLanes(ctx, protocol.IndexedKey(indexed.Name))
		if store.IsDamaged(err) || errors.Is(err, store.ErrNotFound) {
			c.Log.Warn("costs left out", "error", err)
		} else if err != nil {
			return fmt.Errorf("enter earlier jobs: %w", err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, record := range records {
			if entry := record.Entry(c.Policy.Market, c.Clock.Now()); record.Released && len(entry.Launches) > 0 {
				encoded, err := protocol.Encode(entry)
				if err != nil {
					return err
				}
				entries = append(entries, encoded)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, from, err
	case more:
		return entries, jobs[len(jobs)-1].Name, nil // That job is entered twice, which readers allow for.
	default:
		return entries, "", nil
	}
}
