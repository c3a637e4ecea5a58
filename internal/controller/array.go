package controller

import (
	"cmp"
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func (v *visit) lookAtLanes(ctx context.Context) job.ArraySighting {
	if len(v.record.Array.Lanes) == 0 {
		return job.ArraySighting{}
	}
	seen, err := v.shelf().Lanes(ctx, &v.record)
	if err != nil {
		v.log.Warn("read failed", "error", err)
	}
	seen.Tallies = v.tallies
	return seen
}

// driveLane submits a lane unless it exists, and starts on it.
func (c *Controller) driveLane(ctx context.Context, lane protocol.Submission, cancel bool) error {
	v, err := c.open(ctx, protocol.KeyOf(lane.Job.ID))
	if errors.Is(err, store.ErrNotFound) {
		if lane, err = c.mark(ctx, lane); err == nil {
			v, err = c.begin(ctx, lane)
		}
	}
	if err != nil {
		return err
	}
	v.cancel = v.cancel || cancel
	return v.obey(ctx)
}

// tellArray is for a lane that is released. Only the first to run out of tasks, one that has money to hand back and the last
// of all have news for the array, whose visit reads every lane.
func (v *visit) tellArray(ctx context.Context) {
	id := v.record.Lane.Array
	_, err := v.Control.Write(ctx, protocol.OverPrefix(id)+v.record.ID, nil, store.IfAbsent)
	over, listErr := store.Collect(v.Control.List(ctx, protocol.OverPrefix(id), ""))
	array, openErr := v.open(ctx, protocol.KeyOf(id))
	if err = errors.Join(store.Ignore(err, store.ErrConflict), listErr, openErr); err == nil {
		known := array.record.Array
		if len(over) >= len(known.Lanes) || (v.record.State == job.Succeeded && !known.Drained) || v.record.Reason == job.ReasonBudget {
			err = array.obey(ctx)
		}
	}
	if err != nil {
		v.log.Warn("the array is left to the sweep", "error", err)
	}
}

// watchTask gives a task its result, if it is over. Its lane and its array are not written.
func (c *Controller) watchTask(ctx context.Context, task spec.TaskID) error {
	document, err := c.shelf().task(ctx, task)
	if err == nil && document != nil && document.Resting() {
		var array job.Record
		if array, err = c.shelf().record(ctx, task.Array); err == nil {
			err = c.settle(ctx, &array, task.Index, document)
		}
	}
	if err = store.Ignore(err, store.ErrNotFound); err != nil {
		c.Log.Error("hint failed", logging.JobID, task.String(), "error", err)
	}
	return err
}

// settle stores a finished task's record, which is never written again, then its result and last its tally.
func (c *Controller) settle(ctx context.Context, array *job.Record, index int, document *protocol.Task) error {
	if index >= array.Job.Tasks() {
		return nil
	}
	record := array.TaskRecord(index, document, c.Clock.Now())
	if !record.State.Final() {
		return nil
	}
	_, err := store.WriteJSON(ctx, c.Control, protocol.RecordName(record.Key()), record, store.IfAbsent)
	if err == nil {
		err = c.publishResult(ctx, &record)
	} else if errors.Is(err, store.ErrConflict) {
		if record, err = c.shelf().record(ctx, record.ID); err == nil {
			err = c.publishOnce(ctx, &record)
		}
	}
	if err == nil && record.MayHaveLitter() {
		err = c.tidy(ctx, &record)
	}
	if err != nil {
		return err
	}
	if _, err = c.Data.Write(ctx, record.Tally().Name(array.ID), nil, store.IfAbsent); err == nil {
		c.wakeWaiters(ctx, record.Key())
	}
	return store.Ignore(err, store.ErrConflict)
}

// settleTasks is for an array that is closing. It catches the tasks whose hints were lost, and those that their lanes left.
func (v *visit) settleTasks(ctx context.Context) error {
	tallies, err := v.shelf().Tallies(ctx, v.record.ID)
	if err != nil {
		return err
	}
	var unsettled []spec.TaskID
	for object, err := range v.Data.List(ctx, protocol.TaskPrefix(v.record.ID), "") {
		if err != nil {
			return err
		}
		if task, ok := protocol.SignalledTask(object.Name); ok && !protocol.Tallied(tallies, task.Index) {
			unsettled = append(unsettled, task)
		}
	}
	err = each(unsettled, func(task spec.TaskID) error {
		document, err := v.shelf().closedTask(ctx, task)
		if err != nil {
			return err
		}
		return v.settle(ctx, &v.record, task.Index, document)
	})
	if err == nil && len(unsettled) > 0 {
		tallies, err = v.shelf().Tallies(ctx, v.record.ID)
	}
	if err == nil {
		v.tallies = tallies
	}
	return err
}

// cancelTask takes a task that no lane has, or else tells the lane that has it.
func (c *Controller) cancelTask(ctx context.Context, task spec.TaskID) error {
	record, err := c.find(ctx, task.String())
	if errors.Is(err, store.ErrNotFound) {
		return refusal("there is no task %q", task)
	}
	if err != nil || record.State.Final() {
		return cmp.Or(err, c.watchTask(ctx, task)) // An earlier delivery may have stopped short of the result.
	}
	if err := store.CreateJSON(ctx, c.Data, protocol.TaskName(task), protocol.Task{Version: protocol.Version, Lane: protocol.NoLane, Cancelled: true}); err != nil {
		return err
	}
	document, taskErr := c.shelf().task(ctx, task)
	array, arrayErr := c.shelf().record(ctx, task.Array)
	if err := errors.Join(taskErr, arrayErr); err != nil || document == nil {
		return err
	}
	lane, taken := array.LaneOf(document.Lane)
	if !taken {
		return c.settle(ctx, &array, task.Index, document)
	}
	v, err := c.resume(ctx, protocol.KeyOf(lane.ID))
	if err != nil {
		return err
	}
	v.drop = []int{task.Index}
	if err := v.obey(ctx); err != nil {
		return err
	}
	return v.cancelIdleTask(ctx, &array, task)
}

// cancelIdleTask spares a task that has lost its VM the wait for the lane's next.
func (v *visit) cancelIdleTask(ctx context.Context, array *job.Record, task spec.TaskID) error {
	stored, err := store.Load[protocol.Task](ctx, v.Data, protocol.TaskName(task))
	if last := stored.Value.Last(); err != nil || last == nil || last.Shift.JobID != v.record.ID || v.record.Holds(stored.Value) {
		return err
	}
	document := v.record.Closed(stored.Value)
	document.Cancelled = true
	data, err := protocol.Rewrite(stored.Bytes, stored.Value, document)
	if err == nil {
		_, err = v.Data.Write(ctx, protocol.TaskName(task), data, stored.Generation)
	}
	if err != nil {
		return err
	}
	return errors.Join(v.settle(ctx, array, task.Index, &document), v.Data.Delete(ctx, protocol.InHand{Lane: document.Lane, Task: task.Index}.Name(task.Array)))
}
