package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// ledgerTries bounds the rivals that one write gives way to.
const ledgerTries = 10

func (q Queue) load(ctx context.Context) (store.Stored[admission.Ledger], error) {
	stored, err := store.Load[admission.Ledger](ctx, q.Control, protocol.LedgerName)
	stored.Value.Version = protocol.Version
	return stored, store.Ignore(err, store.ErrNotFound)
}

// Ledger returns nil if it could not be read.
func (q Queue) Ledger(ctx context.Context) *admission.Ledger {
	stored, err := q.load(ctx)
	if err != nil {
		q.Log.Warn("read failed", "error", err)
		return nil
	}
	return &stored.Value
}

// enter reads the ledger, then the records, and writes by generation match. So it never goes back on what another has entered.
func (q Queue) enter(ctx context.Context, asking []protocol.Key, active map[protocol.Key]bool) (before, after admission.Ledger, err error) {
	for try := 1; ; try++ {
		stored, err := q.load(ctx)
		if err != nil {
			return before, after, err
		}
		if try == 1 {
			before = stored.Value
		}
		after = stored.Value.After(q.readNews(ctx, stored.Value, asking, active), q.Caps, q.Now())
		old, oldErr := protocol.Encode(stored.Value)
		changed, changedErr := protocol.Encode(after)
		if err = errors.Join(oldErr, changedErr); err != nil || bytes.Equal(old, changed) {
			return before, after, err
		}
		//mutant:write-caps
		_, err = q.Control.Write(ctx, protocol.LedgerName, changed, stored.Generation)
		if err == nil {
			return before, after, nil
		}
		if !errors.Is(err, store.ErrConflict) || try == ledgerTries {
			return before, after, fmt.Errorf("write the queue's ledger: %w", err)
		}
	}
}

// readNews passes over a record that cannot be read, which keeps its share.
func (q Queue) readNews(ctx context.Context, ledger admission.Ledger, asking []protocol.Key, active map[protocol.Key]bool) []admission.News {
	known := map[protocol.Key]admission.News{}
	for _, key := range asking {
		known[key] = admission.News{}
	}
	for id, entry := range ledger.Entries {
		if active != nil && !active[protocol.KeyOf(id)] {
			known[protocol.KeyOf(id)] = admission.News{ID: id, Request: entry.Request, Over: true} // Should its record be gone too.
		}
	}
	keys := slices.Sorted(maps.Keys(known))
	news := make([]admission.News, len(keys))
	_ = parallel.EachIndex(keys, func(i int, key protocol.Key) error { // None fails.
		record, err := records.Reader{Control: q.Control}.Job(ctx, key)
		switch {
		case err == nil:
			news[i] = admission.News{ID: record.ID, Request: record.Share.Request, Over: record.Released}
		case errors.Is(err, store.ErrNotFound):
			news[i] = known[key]
		default:
			q.Log.Warn("read failed", "job_key", key, "error", err)
		}
		return nil
	})
	return news
}
