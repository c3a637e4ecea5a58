package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// sweepWidth is how many jobs or orphans a sweep handles at once.
	sweepWidth = 32
	// maxKeptRecord bounds the memory that a sweep spends to read each record once rather than twice.
	maxKeptRecord = 16 << 10
)

// sweep is the working state of one call to Sweep.
type sweep struct {
	*Controller
	listed listedCompute
	// controls are nil if they could not be read.
	controls *protocol.Controls
	lessons  []placement.Lesson
	ledger   *admission.Ledger
	// kept holds the records that the reaper read, by key, for the visits that follow.
	kept sync.Map
}

// Sweep is the only timer, and the backstop for every lost event. It reaps what no record owns,
// then visits each active job that is due. It reads a finished job only to start the ledgers, or when its data is due to go.
func (c *Controller) Sweep(ctx context.Context) error {
	inventory, inventoryErr := c.Compute.Inventory(ctx)
	// Listed before anything is reaped: were the control bucket missing, every VM would look an orphan.
	markers, err := store.Collect(c.Control.List(ctx, protocol.MarkerPrefix, ""))
	if err == nil {
		s := &sweep{Controller: c.collecting(), listed: c.listed(inventory)}
		reapErr := each(inventory.Resources, func(r gce.Resource) error { return s.reap(ctx, r) })
		if len(markers) > 0 {
			s.controls = c.readControls(ctx, c.Log) // To finish a cancel-all whose handler died.
			s.lessons = c.readLessons(ctx)
		}
		var queueErr error
		s.ledger, queueErr = c.sweepQueue(ctx, markers)
		err = errors.Join(reapErr, queueErr, each(c.due(markers), func(key protocol.Key) error { return s.visitJob(ctx, key) }))
		// A resume that came during this sweep has let it see only some of the jobs, and enters them all itself.
		if s.controls == nil || !s.controls.Paused {
			c.enterNewcomers(ctx, s.newcomers)
		}
	}
	if err = errors.Join(inventoryErr, err); err == nil {
		// Only its age matters: that is how doctor tells a sweep that has stalled.
		_, err = c.Control.Write(ctx, protocol.LastSweepName, fmt.Appendf(nil, "{\"version\":%d}\n", protocol.Version), store.Always)
	}
	c.refreshPrices(ctx)
	c.fileCosts(ctx, len(markers) > 0)
	c.sweepData(ctx, len(markers) > 0)
	if err != nil {
		c.Log.Error("sweep failed", "error", err)
		return err
	}
	c.Log.Info("sweep done", "active_jobs", len(markers), "resources", len(inventory.Resources), "unreachable", inventory.Unreachable)
	return nil
}

// each does all the work even if some fails, and returns the first failure.
func each[T any](items []T, work func(T) error) error {
	return eachIndex(len(items), func(i int) error { return work(items[i]) })
}

func eachIndex(count int, work func(int) error) error {
	var group errgroup.Group
	group.SetLimit(sweepWidth)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

// reap deletes a VM or a loose disk that its record, read after the listing, disowns.
func (s *sweep) reap(ctx context.Context, resource gce.Resource) error {
	if !Reapable(resource) {
		return nil
	}
	standing, err := judge(s.Deployment.Name, resource, func(key protocol.Key) (store.Stored[job.Record], error) {
		record, err := store.Load[job.Record](ctx, s.Control, protocol.RecordName(key))
		if err == nil && len(record.Bytes) <= maxKeptRecord {
			s.kept.Store(key, record)
		}
		return record, err
	})
	if standing != Orphan {
		return err
	}
	s.Log.Warn("reaping an orphan", logging.JobID, resource.JobID, "kind", resource.Kind, "name", resource.Name, "zone", resource.Zone)
	return Delete(ctx, s.Compute, resource)
}

// due returns the jobs to visit, starting at a different one each time, so that a sweep which runs
// out of time does not always starve the same jobs.
func (c *Controller) due(markers []store.Object) []protocol.Key {
	now := c.Clock.Now()
	var keys []protocol.Key
	for _, marker := range markers {
		if wakeAt, err := time.Parse(time.RFC3339Nano, marker.Metadata[wakeAtKey]); err != nil || !wakeAt.After(now) {
			keys = append(keys, protocol.MarkedKey(marker.Name))
		}
	}
	// Keys are hashes, so the hash of the time falls evenly among them.
	start, _ := slices.BinarySearch(keys, protocol.KeyOf(now.String()))
	return slices.Concat(keys[start:], keys[:start])
}

func (s *sweep) takeUp(ctx context.Context, key protocol.Key) (*visit, error) {
	kept, _ := s.kept.LoadAndDelete(key)
	if record, ok := kept.(store.Stored[job.Record]); ok {
		return s.newVisit(record), nil
	}
	return s.resume(ctx, key)
}

func (s *sweep) visitJob(ctx context.Context, key protocol.Key) error {
	v, err := s.takeUp(ctx, key)
	if err != nil {
		return store.Ignore(err, store.ErrNotFound)
	}
	if v.controls, v.lessons, v.ledger = cmp.Or(v.controls, s.controls), s.lessons, s.ledger; v.needsNothing(ctx, s.listed) {
		return nil
	}
	if _, err := v.pass(ctx); err != nil {
		v.log.Error("visit failed", "error", err)
		return fmt.Errorf("visit %s: %w", v.record.ID, err)
	}
	return nil
}
