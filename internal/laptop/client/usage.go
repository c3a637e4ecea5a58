package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// maxUsageRuns is one attempt of the largest group.
const maxUsageRuns = spec.MaxNodes

// Usage is what a job's GPUs have done.
type Usage struct {
	// Runs has an entry for each attempt and node, in that order. An array has those of its tasks.
	Runs []protocol.Usage `json:"runs"`
	// Omitted counts the entries that are older than these, or unreadable.
	Omitted int `json:"omitted"`
}

// Usage returns the figures of a live or finished job. It has no runs if the job has no GPU, or none was sampled yet.
func (c *Client) Usage(ctx context.Context, id string) (Usage, error) {
	objects, err := c.usageObjects(ctx, id)
	if err != nil {
		return Usage{}, err
	}
	slices.SortStableFunc(objects, func(a, b store.Object) int { return b.Updated.Compare(a.Updated) })
	runs, data := make([]protocol.Usage, min(len(objects), maxUsageRuns)), c.data.WithReadLimit(protocol.MaxUsageBytes)
	err = transfer.Each(ctx, objects[:len(runs)], func(ctx context.Context, i int, object store.Object) (err error) {
		runs[i], _, err = store.ReadJSON[protocol.Usage](ctx, data, object.Name)
		return ignoreAbsent(err)
	})
	runs = slices.DeleteFunc(runs, func(run protocol.Usage) bool { return run.Version == 0 })
	slices.SortFunc(runs, func(a, b protocol.Usage) int {
		// Of two tasks, the shorter ID has the lower index.
		return cmp.Or(cmp.Compare(len(a.JobID), len(b.JobID)), cmp.Compare(a.JobID, b.JobID), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Node, b.Node))
	})
	return Usage{Runs: runs, Omitted: len(objects) - len(runs)}, err
}

func (c *Client) usageObjects(ctx context.Context, id string) ([]store.Object, error) {
	record, err := records.BaseOf(c.find(ctx, id))
	switch {
	case errors.Is(err, store.ErrNotFound):
		_, err = c.unrecorded(ctx, id) // One that is rejected or not yet accepted has none.
		return nil, err
	case err != nil:
		return nil, err
	case !record.Kind.HasChildren():
		return store.Collect(c.data.List(ctx, protocol.UsagePrefix+record.ID+"/", ""))
	}
	objects, err := store.Collect(c.data.List(ctx, protocol.UsagePrefix+record.ID+".", ""))
	return slices.DeleteFunc(objects, func(object store.Object) bool {
		task, isTask := spec.ParseTask(protocol.UsageJob(object.Name))
		return !isTask || task.Array != record.ID
	}), err
}

// LatestUsage returns the figures of each command that a VM's last heartbeat names: its job's, or its tasks'.
// Those of a command that has none yet are empty.
func (c *Client) LatestUsage(ctx context.Context, node protocol.Node) ([]protocol.Usage, error) {
	return latestUsage(ctx, c.data.WithReadLimit(protocol.MaxUsageBytes), node)
}

func latestUsage(ctx context.Context, data store.Objects, node protocol.Node) ([]protocol.Usage, error) {
	beat, _, err := store.ReadJSON[protocol.Heartbeat](ctx, data, node.HeartbeatName())
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	var names []string
	array, lane := protocol.CutLane(node.JobID)
	if lane == "" {
		names = append(names, protocol.UsageName(node.JobID, beat.Attempt, node.Rank))
	}
	for index, task := range beat.Tasks {
		names = append(names, protocol.UsageName(spec.TaskID{Array: array, Index: index}.String(), task.Attempt, 0))
	}
	runs := make([]protocol.Usage, len(names))
	err = transfer.Each(ctx, names, func(ctx context.Context, i int, name string) (err error) {
		runs[i], _, err = store.ReadJSON[protocol.Usage](ctx, data, name)
		return ignoreAbsent(err)
	})
	return runs, err
}

// ignoreAbsent takes an unreadable document for a missing one, as jobs can write to the data bucket.
func ignoreAbsent(err error) error {
	return store.Ignore(store.Ignore(err, store.ErrNotFound), store.ErrUnreadable)
}
