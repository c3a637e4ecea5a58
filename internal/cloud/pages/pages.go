// Package pages keeps an entry for every job in a few large objects, so that a report on all jobs takes few reads.
//
// A new entry is an object of its own, as one name takes only a write a second. The sweep adds the new entries to the last
// page, and then deletes them. So an entry may be in two places, but is never in none.
package pages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// filedAtOnce bounds a sweep's reads, of new entries and of the backlog.
	filedAtOnce = 1000
	// backlogTime ends the reading of the backlog sooner, where its jobs are slow to take in.
	backlogTime = time.Minute
)

// Page holds the entries of many jobs. Only the last is ever rewritten, and only to add to it.
type Page[E any] struct {
	Version int `json:"version"`
	// Backlog is the name in the index from which jobs have yet to be taken in from their records. A book without pages
	// starts with the whole index, so one that is damaged can be deleted and is made again.
	Backlog string `json:"backlog,omitzero"`
	Entries []E    `json:"entries"`
}

// Book is the new entries and the pages of one kind of entry.
type Book[E any] struct {
	Control               store.Objects
	NewPrefix, PagePrefix string
	// FullPage is the size from which a page gets no more entries.
	FullPage int
}

// TakeIn makes the entries of a job in the backlog.
type TakeIn[E any] func(context.Context, protocol.Key) ([]E, error)

// Left says what is still to be filed.
type Left struct{ New, Backlog bool }

// openPage is the page to add to, which may not exist yet. Its entries are carried along undecoded.
type openPage struct {
	name string
	store.Stored[Page[json.RawMessage]]
}

func (b Book[E]) pageAfter(name, backlog string) openPage {
	number, _ := strconv.Atoi(strings.TrimSuffix(path.Base(name), ".json")) // No name counts as page 0.
	next := openPage{name: fmt.Sprintf("%s%06d.json", b.PagePrefix, number+1)}
	next.Value = Page[json.RawMessage]{Version: protocol.Version, Backlog: backlog}
	return next
}

func (b Book[E]) open(ctx context.Context) (openPage, error) {
	pages, err := store.Collect(b.Control.List(ctx, b.PagePrefix, ""))
	if err != nil || len(pages) == 0 {
		return b.pageAfter("", protocol.IndexPrefix), err
	}
	name := pages[len(pages)-1].Name
	last, err := store.Load[Page[json.RawMessage]](ctx, b.Control, name)
	if len(last.Bytes) >= b.FullPage {
		return b.pageAfter(name, last.Value.Backlog), nil
	}
	return openPage{name, last}, b.explainDamage(err)
}

func (b Book[E]) explainDamage(err error) error {
	if store.IsDamaged(err) {
		return fmt.Errorf("%w; delete everything under %s in the control bucket, and it is made again from the records", err, b.PagePrefix)
	}
	return err
}

// HasBacklog reports whether there may be jobs that have yet to be taken in.
func (b Book[E]) HasBacklog(ctx context.Context) (bool, error) {
	last, err := b.open(ctx)
	return last.Value.Backlog != "", err
}

// HasNew reports whether there are entries to file.
func (b Book[E]) HasNew(ctx context.Context) (bool, error) {
	for _, err := range b.Control.List(ctx, b.NewPrefix, "") {
		return err == nil, err
	}
	return false, nil
}

// File adds some new entries, and some of the backlog, to the last page. Any number may do so at once: all but one get ErrConflict.
func (b Book[E]) File(ctx context.Context, now func() time.Time, takeIn TakeIn[E]) (Left, error) {
	last, err := b.open(ctx)
	if err != nil {
		return Left{New: true, Backlog: true}, err
	}
	page := last.Value
	entries, filed, more, newErr := b.takeNew(ctx)
	page.Entries = slices.Concat(page.Entries, entries)
	var backlogErr error
	if page.Backlog != "" {
		entries, page.Backlog, backlogErr = b.takeBacklog(ctx, page.Backlog, now, takeIn)
		page.Entries = append(page.Entries, entries...)
	}
	if len(page.Entries) > len(last.Value.Entries) || page.Backlog != last.Value.Backlog {
		//mutant:write-costs
		_, err = store.WriteJSON(ctx, b.Control, last.name, page, last.Generation)
		if err != nil {
			return Left{New: true, Backlog: last.Value.Backlog != ""}, err
		}
	}
	err = parallel.Each(filed, func(name string) error { return b.Control.Delete(ctx, name) })
	return Left{New: more, Backlog: page.Backlog != ""}, errors.Join(newErr, backlogErr, err)
}

// takeNew returns the new entries that could be read, and their names. One that is gone has been filed by another sweep.
func (b Book[E]) takeNew(ctx context.Context) (entries []json.RawMessage, names []string, more bool, err error) {
	var listed []store.Object
	for listed, err = range store.Batches(b.Control.List(ctx, b.NewPrefix, ""), filedAtOnce) {
		break
	}
	read := make([]json.RawMessage, len(listed))
	readErr := parallel.EachIndex(listed, func(i int, object store.Object) error {
		entry, err := store.Load[E](ctx, b.Control, object.Name)
		read[i] = entry.Bytes
		return store.Ignore(err, store.ErrNotFound)
	})
	for i, entry := range read {
		if entry != nil {
			entries, names = append(entries, entry), append(names, listed[i].Name)
		}
	}
	return entries, names, len(listed) == filedAtOnce, errors.Join(err, readErr)
}

// takeBacklog takes in some jobs, and returns where to go on, also beside an error.
func (b Book[E]) takeBacklog(ctx context.Context, from string, now func() time.Time, takeIn TakeIn[E]) (entries []json.RawMessage, next string, err error) {
	began, count := now(), 0
	for indexed, err := range store.Batches(b.Control.List(ctx, protocol.IndexPrefix, from), 4*parallel.Width) {
		if err != nil {
			return entries, from, err
		}
		if count >= filedAtOnce || now().Sub(began) > backlogTime {
			return entries, indexed[0].Name, nil
		}
		taken := make([][]E, len(indexed))
		err = parallel.EachIndex(indexed, func(i int, object store.Object) (err error) {
			taken[i], err = takeIn(ctx, protocol.IndexedKey(object.Name))
			return err
		})
		if err != nil {
			return entries, indexed[0].Name, fmt.Errorf("take in earlier jobs: %w", err)
		}
		for _, entry := range slices.Concat(taken...) {
			encoded, err := protocol.Encode(entry)
			if err != nil {
				return entries, indexed[0].Name, err
			}
			entries = append(entries, encoded)
		}
		from, count = indexed[len(indexed)-1].Name, count+len(indexed)
	}
	return entries, "", nil
}

// Read hands over the new entries and then those on the pages. That is the order in which an entry moves, so none slips
// past. It spares the pages that were full before some time, calls add from several goroutines, and returns the backlog.
// Beside an error it has handed over all that it could read.
func (b Book[E]) Read(ctx context.Context, since time.Time, add func(...E)) (backlog string, err error) {
	newErr := store.EachListed(ctx, b.Control, b.NewPrefix, "", func(name string) error {
		entry, _, err := store.ReadJSON[E](ctx, b.Control, name)
		if err == nil {
			add(entry)
		}
		return err
	})
	pages, err := store.Collect(b.Control.List(ctx, b.PagePrefix, ""))
	if err != nil {
		return "", cmp.Or(newErr, err)
	}
	if len(pages) == 0 {
		return protocol.IndexPrefix, newErr
	}
	last := pages[len(pages)-1].Name
	pages = slices.DeleteFunc(pages, func(page store.Object) bool { return page.Name != last && page.Updated.Before(since) })
	err = parallel.Each(pages, func(object store.Object) error {
		page, _, err := store.ReadJSON[Page[E]](ctx, b.Control, object.Name)
		add(page.Entries...)
		if object.Name == last {
			backlog = page.Backlog
		}
		return b.explainDamage(err)
	})
	return backlog, cmp.Or(newErr, err)
}
