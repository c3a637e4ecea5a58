package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// A job saves its request in its own record, and rings a bell. The handler whose bell is first enters every job that has
// rung in one write of the ledger, as Storage takes one write a second for a name.

const (
	// staleBell is when the handler that should have answered the first bell is taken for dead.
	staleBell = 10 * time.Second
	// servingLimit is how long one handler goes on answering the bells of others.
	servingLimit = time.Minute
	ledgerTries  = 10
)

func (c *Controller) loadLedger(ctx context.Context) (store.Stored[admission.Ledger], error) {
	stored, err := store.Load[admission.Ledger](ctx, c.Control, protocol.LedgerName)
	stored.Value.Version = protocol.Version
	return stored, store.Ignore(err, store.ErrNotFound)
}

// readLedger returns nil if it could not be read.
func (v *visit) readLedger(ctx context.Context) *admission.Ledger {
	stored, err := v.loadLedger(ctx)
	if err != nil {
		v.log.Warn("read failed", "error", err)
		return nil
	}
	return &stored.Value
}

func (c *Controller) ring(ctx context.Context, key protocol.Key) error {
	own := protocol.BellName(key, c.Clock.Now())
	if _, err := c.Control.Write(ctx, own, nil, store.IfAbsent); store.Ignore(err, store.ErrConflict) != nil || c.serving {
		return store.Ignore(err, store.ErrConflict)
	}
	bells, err := c.bells(ctx)
	if err == nil && len(bells) > 0 && (bells[0].Name == own || c.Clock.Now().Sub(bells[0].Updated) > staleBell) {
		_, err = c.serve(ctx, nil, bells, nil)
	}
	if err != nil {
		c.Log.Warn("the queue is left to the sweep", "error", err)
	}
	return nil
}

func (c *Controller) bells(ctx context.Context) ([]store.Object, error) {
	return store.Collect(c.Control.List(ctx, protocol.BellPrefix, ""))
}

// sweepQueue lets a new month or a changed cap take effect, and takes back the share of any job that is no longer active.
func (c *Controller) sweepQueue(ctx context.Context, markers []store.Object) (*admission.Ledger, error) {
	if !c.Deployment.Caps.Any() {
		return nil, nil
	}
	active := map[protocol.Key]bool{}
	for _, marker := range markers {
		active[protocol.MarkedKey(marker.Name)] = true
	}
	bells, err := c.bells(ctx)
	if err != nil {
		return nil, err
	}
	return c.serve(ctx, nil, bells, active)
}

// serve enters the jobs given, and answers bells until there are none. Active, if it is given, holds the jobs that have a marker.
func (c *Controller) serve(ctx context.Context, keys []protocol.Key, bells []store.Object, active map[protocol.Key]bool) (*admission.Ledger, error) {
	server := *c
	server.serving, server.newcomers = true, nil
	for began := c.Clock.Now(); ; keys, active = nil, nil {
		for _, bell := range bells {
			keys = append(keys, protocol.RungBy(bell.Name))
		}
		before, after, err := c.enter(ctx, keys, active)
		if err != nil {
			return nil, err
		}
		// A job that was missed rings again, when it finds the ledger behind.
		silenceErr := each(bells, func(bell store.Object) error { return c.Control.Delete(ctx, bell.Name) })
		told := slices.DeleteFunc(slices.Sorted(maps.Keys(after.Entries)), func(id string) bool {
			was, is := before.Entries[id], after.Entries[id]
			return !is.Open || (was.Ticket == is.Ticket && was.Granted == is.Granted && was.Why == is.Why && (was.Yield || !is.Yield))
		})
		err = errors.Join(silenceErr, each(told, func(id string) error {
			v, err := server.open(ctx, protocol.KeyOf(id))
			if err != nil || !v.record.Share.Open {
				return err
			}
			v.ledger = &after
			return v.obey(ctx)
		}))
		if err != nil || len(keys)+len(told) == 0 || c.Clock.Now().Sub(began) > servingLimit {
			return &after, err
		}
		if bells, err = c.bells(ctx); err != nil || len(bells) == 0 {
			return &after, err
		}
	}
}

// enter reads the ledger, then the records, and writes by generation match. So it never goes back on what another has entered.
func (c *Controller) enter(ctx context.Context, asking []protocol.Key, active map[protocol.Key]bool) (before, after admission.Ledger, err error) {
	for try := 1; ; try++ {
		stored, err := c.loadLedger(ctx)
		if err != nil {
			return before, after, err
		}
		if try == 1 {
			before = stored.Value
		}
		after = stored.Value.After(c.readNews(ctx, stored.Value, asking, active), c.Deployment.Caps, c.Clock.Now())
		old, oldErr := protocol.Encode(stored.Value)
		changed, changedErr := protocol.Encode(after)
		if err = errors.Join(oldErr, changedErr); err != nil || bytes.Equal(old, changed) {
			return before, after, err
		}
		if changed, err = protocol.KeepUnknown(stored.Bytes, old, changed); err == nil {
			//mutant:write-caps
			_, err = c.Control.Write(ctx, protocol.LedgerName, changed, stored.Generation)
		}
		if err == nil {
			return before, after, nil
		}
		if !errors.Is(err, store.ErrConflict) || try == ledgerTries {
			return before, after, fmt.Errorf("write the queue's ledger: %w", err)
		}
	}
}

// readNews passes over a record that cannot be read, which keeps its share.
func (c *Controller) readNews(ctx context.Context, ledger admission.Ledger, asking []protocol.Key, active map[protocol.Key]bool) []admission.News {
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
	_ = each(keys, func(key protocol.Key) error { // None fails.
		i, _ := slices.BinarySearch(keys, key)
		switch record, _, err := store.ReadJSON[job.Record](ctx, c.Control, protocol.RecordName(key)); {
		case err == nil:
			news[i] = admission.News{ID: record.ID, Request: record.Share.Request, Over: record.Released}
		case errors.Is(err, store.ErrNotFound):
			news[i] = known[key]
		default:
			c.Log.Warn("read failed", "job_key", key, "error", err)
		}
		return nil
	})
	return news
}
