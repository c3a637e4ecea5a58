package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/gce"
	"mayfly.dev/mayfly/internal/logging"
	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/store"
)

// sweepWidth is how many jobs or orphans a sweep handles at once.
const sweepWidth = 32

// Sweep is the only timer, and the backstop for every lost event. It reaps what no record owns,
// then visits each active job that is due. It never reads finished jobs.
func (c *Controller) Sweep(ctx context.Context) error {
	inventory, inventoryErr := c.Compute.Inventory(ctx)
	// Listed before anything is reaped: were the control bucket missing, every VM would look an orphan.
	markers, err := store.Collect(c.Control.List(ctx, protocol.MarkerPrefix, ""))
	if err == nil {
		reapErr := each(inventory.Resources, func(r gce.Resource) error { return c.reap(ctx, r) })
		listed := c.listed(inventory)
		err = errors.Join(reapErr, each(c.due(markers), func(key protocol.Key) error { return c.sweepJob(ctx, key, listed) }))
	}
	if err = errors.Join(inventoryErr, err); err == nil {
		// Only its age matters: that is how doctor tells a sweep that has stalled.
		_, err = c.Control.Write(ctx, protocol.LastSweepName, fmt.Appendf(nil, "{\"version\":%d}\n", protocol.Version), store.Always)
	}
	if err != nil {
		c.Log.Error("sweep failed", "error", err)
		return err
	}
	c.Log.Info("sweep done", "active_jobs", len(markers), "resources", len(inventory.Resources), "unreachable", inventory.Unreachable)
	return nil
}

// each does all the work even if some fails, and returns the first failure.
func each[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(sweepWidth)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// reap deletes a VM or a loose disk that its record, read after the listing, disowns.
func (c *Controller) reap(ctx context.Context, resource gce.Resource) error {
	if !Reapable(resource) {
		return nil
	}
	if standing, err := Judge(ctx, c.Control, c.Deployment.Name, resource); standing != Orphan {
		return err
	}
	c.Log.Warn("reaping an orphan", logging.JobID, resource.JobID, "kind", resource.Kind, "name", resource.Name, "zone", resource.Zone)
	ref := gce.Ref{Zone: resource.Zone, Name: resource.Name}
	if resource.Kind == gce.KindDisk {
		return c.Compute.DeleteDisk(ctx, ref)
	}
	return c.Compute.DeleteVM(ctx, ref)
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

func (c *Controller) sweepJob(ctx context.Context, key protocol.Key, listed listedCompute) error {
	v, err := c.resume(ctx, key)
	if err != nil || v.needsNothing(ctx, listed) {
		return store.Ignore(err, store.ErrNotFound)
	}
	if _, err := v.pass(ctx); err != nil {
		v.log.Error("visit failed", "error", err)
		return fmt.Errorf("visit %s: %w", v.record.ID, err)
	}
	return nil
}
