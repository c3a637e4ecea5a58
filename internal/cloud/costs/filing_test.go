package costs

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// books is a control bucket with one writer. The simulation has rival sweeps, but never enough jobs to fill a page.
type books struct {
	store.Objects
	sync.Mutex
	objects     map[string][]byte
	recordReads int
}

func (b *books) Read(_ context.Context, name string) ([]byte, store.Generation, error) {
	b.Lock()
	defer b.Unlock()
	if strings.HasPrefix(name, "records/") {
		b.recordReads++
	}
	if data, ok := b.objects[name]; ok {
		return data, 1, nil
	}
	return nil, 0, store.ErrNotFound
}

func (b *books) Write(_ context.Context, name string, data []byte, match store.Generation) (store.Generation, error) {
	if _, exists := b.objects[name]; exists && match == store.IfAbsent {
		return 0, store.ErrConflict
	}
	b.objects[name] = data
	return 1, nil
}

func (b *books) Delete(_ context.Context, name string) error {
	b.Lock()
	defer b.Unlock()
	delete(b.objects, name)
	return nil
}

func (b *books) List(_ context.Context, prefix, from string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for _, name := range slices.Sorted(maps.Keys(b.objects)) {
			if strings.HasPrefix(name, prefix) && name >= from && !yield(store.Object{Name: name}, nil) {
				return
			}
		}
	}
}

func newBooks() (*books, Filer, *Rest) {
	b := &books{objects: map[string][]byte{}}
	return b, Filer{Control: b, Market: placement.WholeMarket(), Now: time.Now, Log: slog.New(slog.DiscardHandler)}, &Rest{}
}

// finish stores a job that has no entry, as after the pages were deleted.
func (b *books) finish(t *testing.T, id string) *job.Record {
	now := time.Now()
	r := job.NewRecord(protocol.Submission{Job: spec.Job{ID: id, Name: strings.Repeat("n", 500)}, PublishedAt: now})
	r.Released, r.Launches = true, []job.Launch{{Number: 1, StartedAt: now, StoppedAt: now}}
	require.NoError(t, store.CreateJSON(t.Context(), b, protocol.RecordName(r.Key()), r))
	b.objects[protocol.IndexName(r.Key(), now)] = nil
	return &r
}

func countSpend(t *testing.T, c Filer) int {
	entries, err := Reader{Control: c.Control, Market: c.Market}.All(t.Context(), time.Time{})
	require.NoError(t, err)
	return len(entries)
}

func TestNoJobIsMissingWhileTheLedgerIsMadeFromTheRecords(t *testing.T) {
	b, c, rest := newBooks()
	jobs := 2100 // More than two sweeps take in.
	for i := range jobs {
		b.finish(t, fmt.Sprint("old-", i))
	}
	for sweep := 0; !rest.done.Load(); sweep++ {
		require.Less(t, sweep, 4)
		require.NoError(t, c.Enter(t.Context(), b.finish(t, fmt.Sprint("new-", sweep))))
		jobs++
		require.Equal(t, jobs, countSpend(t, c))
		c.Sweep(t.Context(), rest, false)
	}
	b.recordReads = 0
	assert.Equal(t, jobs, countSpend(t, c))
	assert.Zero(t, b.recordReads)
	assert.Contains(t, b.objects, "costs/pages/000002.json")
}

func TestFilingKeepsWhatItCannotRead(t *testing.T) {
	const page = "costs/pages/000001.json"
	b, c, rest := newBooks()
	b.objects[page] = []byte(`{"version":1,"entries":[]}`)
	b.objects["costs/new/a.json"] = []byte(`{"version":1,"id":"a","later":"entry"}`)
	b.objects["costs/new/b.json"] = []byte(`{"version":2,"id":"b"}`)
	c.Sweep(t.Context(), rest, true)
	assert.JSONEq(t, `{"version":1,"entries":[{"version":1,"id":"a","later":"entry"}]}`, string(b.objects[page]))
	assert.ElementsMatch(t, []string{page, "costs/new/b.json"}, slices.Collect(maps.Keys(b.objects)))

	delete(b.objects, "costs/new/b.json")
	b.objects[page] = []byte("junk")
	require.NoError(t, c.Enter(t.Context(), b.finish(t, "c")))
	c.Sweep(t.Context(), rest, true)
	assert.Equal(t, "junk", string(b.objects[page]))
	_, err := Reader{Control: c.Control, Market: c.Market}.All(t.Context(), time.Time{})
	require.ErrorContains(t, err, "delete everything under costs/pages/")

	delete(b.objects, page)
	b.finish(t, "d")
	c.Sweep(t.Context(), rest, true)
	b.recordReads = 0
	assert.Equal(t, 2, countSpend(t, c))
	assert.Zero(t, b.recordReads)
}
