package retention

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Listing the data bucket takes a call for each thousand objects, one after another. So a job is measured as it is released
// and whenever it loses data, and the sweep files these entries in pages, as it does those of costs.

const (
	// filedAtOnce bounds a sweep's reads, of new entries and of earlier jobs.
	filedAtOnce = 1000
	// backlogTime ends the reading of earlier jobs sooner, where they have many objects.
	backlogTime = time.Minute
	// fullPage is the size from which a page gets no more entries.
	fullPage = 512 << 10
)

// Page holds the sizes of many jobs. Only the last is ever rewritten, and only to add to it.
type Page[E Size | json.RawMessage] struct {
	Version int `json:"version"`
	// Backlog is the name in the index from which older jobs have yet to be measured, and entered as users of what they
	// refer to. Nothing is deleted until it is empty.
	Backlog string `json:"backlog,omitzero"`
	Entries []E    `json:"entries"`
}

// rawPage keeps the fields of an entry that this release does not know.
type rawPage = Page[json.RawMessage]

func explainDamage(err error) error {
	if store.IsDamaged(err) {
		return fmt.Errorf("%w; delete everything under %s in the control bucket, and every job is measured again", err, protocol.SizePagePrefix)
	}
	return err
}

func (j Janitor) enterSize(ctx context.Context, record *job.Record) error {
	size, err := j.measure(ctx, record, mostMeasured)
	if err != nil {
		return err
	}
	return j.saveSize(ctx, size)
}

// saveSize names an entry by its content, so that filing one never deletes a later one.
func (j Janitor) saveSize(ctx context.Context, size Size) error {
	size.EnteredAt = j.Now().UTC().Truncate(time.Second)
	key := protocol.KeyOf(fmt.Sprint(size.ID, size.Bytes, size.Code, size.TooMany))
	return store.CreateJSON(ctx, j.Control, protocol.NewSizePrefix+string(key)+".json", size)
}

// lastPage returns the page to add to, which may not exist yet.
func (r Reader) lastPage(ctx context.Context) (string, store.Stored[rawPage], error) {
	pages, err := store.Collect(r.Control.List(ctx, protocol.SizePagePrefix, ""))
	if err != nil || len(pages) == 0 {
		return protocol.SizePageAfter(""), store.Stored[rawPage]{Value: rawPage{Version: protocol.Version, Backlog: protocol.IndexPrefix}}, err
	}
	name := pages[len(pages)-1].Name
	last, err := store.Load[rawPage](ctx, r.Control, name)
	if len(last.Bytes) >= fullPage {
		return protocol.SizePageAfter(name), store.Stored[rawPage]{Value: rawPage{Version: protocol.Version, Backlog: last.Value.Backlog}}, nil
	}
	return name, last, explainDamage(err)
}

// HasBacklog reports whether there may be jobs of an earlier release that are not yet known as the users of what they refer to.
func (r Reader) HasBacklog(ctx context.Context) (bool, error) {
	_, last, err := r.lastPage(ctx)
	return last.Value.Backlog != "", err
}

// awaitBacklog works it off, rather than wait for the sweep.
func (j Janitor) awaitBacklog(ctx context.Context) error {
	for {
		if backlog, err := j.HasBacklog(ctx); err != nil || !backlog {
			return err
		}
		if _, _, err := j.fileSizes(ctx); store.Ignore(err, store.ErrConflict) != nil {
			return err
		}
	}
}

// fileSizes reports whether it has left new entries, and whether it has left earlier jobs.
func (j Janitor) fileSizes(ctx context.Context) (more, backlog bool, err error) {
	name, last, err := j.lastPage(ctx)
	if err != nil {
		return true, true, err
	}
	page := last.Value
	entries, filed, more, looseErr := j.readLoose(ctx)
	page.Entries = slices.Concat(page.Entries, entries)
	var backlogErr error
	if page.Backlog != "" {
		entries, page.Backlog, backlogErr = j.readBacklog(ctx, page.Backlog)
		page.Entries = append(page.Entries, entries...)
	}
	if len(page.Entries) > len(last.Value.Entries) || page.Backlog != last.Value.Backlog {
		data, err := protocol.Rewrite(last.Bytes, last.Value, page)
		if err == nil {
			_, err = j.Control.Write(ctx, name, data, last.Generation)
		}
		if err != nil {
			return true, last.Value.Backlog != "", err
		}
	}
	err = each(filed, func(_ int, name string) error { return j.Control.Delete(ctx, name) })
	return more, page.Backlog != "", errors.Join(looseErr, backlogErr, err)
}

// readLoose returns the new entries that could be read, and their names. One that is gone has been filed by another sweep.
func (j Janitor) readLoose(ctx context.Context) (entries []json.RawMessage, names []string, more bool, err error) {
	var loose []store.Object
	for loose, err = range batches(j.Control.List(ctx, protocol.NewSizePrefix, ""), filedAtOnce) {
		break
	}
	read := make([]json.RawMessage, len(loose))
	err = errors.Join(err, each(loose, func(i int, object store.Object) error {
		entry, err := store.Load[Size](ctx, j.Control, object.Name)
		read[i] = entry.Bytes
		return store.Ignore(err, store.ErrNotFound)
	}))
	for i, entry := range read {
		if entry != nil {
			entries, names = append(entries, entry), append(names, loose[i].Name)
		}
	}
	return entries, names, len(loose) == filedAtOnce, err
}

// readBacklog takes in some earlier jobs, and returns where to go on, also beside an error.
func (j Janitor) readBacklog(ctx context.Context, from string) (entries []json.RawMessage, next string, err error) {
	began, count := j.Now(), 0
	for indexed, err := range batches(j.Control.List(ctx, protocol.IndexPrefix, from), 4*width) {
		if err != nil {
			return entries, from, err
		}
		if count >= filedAtOnce || j.Now().Sub(began) > backlogTime {
			return entries, indexed[0].Name, nil
		}
		read := make([]json.RawMessage, len(indexed))
		err = each(indexed, func(i int, object store.Object) (err error) {
			read[i], err = j.takeIn(ctx, protocol.IndexedKey(object.Name))
			return err
		})
		if err != nil {
			return entries, indexed[0].Name, fmt.Errorf("take in earlier jobs: %w", err)
		}
		entries = append(entries, slices.DeleteFunc(read, func(entry json.RawMessage) bool { return entry == nil })...)
		from, count = indexed[len(indexed)-1].Name, count+len(indexed)
	}
	return entries, "", nil
}

// takeIn enters an earlier job as a user, and returns its size. One that is not released will enter that itself.
func (j Janitor) takeIn(ctx context.Context, key protocol.Key) (json.RawMessage, error) {
	record, err := j.record(ctx, key)
	if store.IsDamaged(err) || errors.Is(err, store.ErrNotFound) {
		j.Log.Warn("size left out", "error", err)
		return nil, nil
	}
	if err == nil && !record.Data.Removed() {
		err = j.enterUser(ctx, &record)
	}
	if err != nil || !record.Released {
		return nil, err
	}
	size, err := j.measure(ctx, &record, mostMeasured)
	if err != nil {
		return nil, err
	}
	return protocol.Encode(size)
}
