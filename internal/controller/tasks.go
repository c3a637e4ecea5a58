package controller

import (
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// watchTask gives a task its result, if it is over. Its lane and its array are not written.
func (h handler) watchTask(ctx context.Context, task spec.TaskID) error {
	document, err := h.records().Document(ctx, task)
	if err == nil && document != nil && document.Resting() {
		var parent *array.Record
		if parent, err = h.records().Array(ctx, task.Array); err == nil {
			err = h.finishTask(ctx, parent, task, document)
		}
	}
	if err = store.Ignore(err, store.ErrNotFound); err != nil {
		h.Log.Error("hint failed", logging.JobID, task.String(), "error", err)
	}
	return err
}

func (h handler) finishTask(ctx context.Context, parent *array.Record, task spec.TaskID, document *protocol.Task) error {
	tallied, err := h.results().FinishTask(ctx, parent, task.Index, document)
	if tallied {
		h.wakeWaiters(ctx, protocol.KeyOf(task.String()))
	}
	return err
}

// finishTasks is for an array that is closing. It catches the tasks whose hints were lost, and those that their lanes
// left, and then returns all the tallies.
func (h handler) finishTasks(ctx context.Context, parent *array.Record) ([]protocol.Tally, error) {
	tallies, err := h.records().Tallies(ctx, parent.ID)
	if err != nil {
		return nil, err
	}
	var untallied []spec.TaskID
	for object, err := range h.Data.List(ctx, protocol.TaskPrefix(parent.ID), "") {
		if err != nil {
			return nil, err
		}
		if task, ok := protocol.SignalledTask(object.Name); ok && !protocol.Tallied(tallies, task.Index) {
			untallied = append(untallied, task)
		}
	}
	if len(untallied) == 0 {
		return tallies, nil
	}
	err = parallel.Each(untallied, func(task spec.TaskID) error {
		document, err := h.records().ClosedDocument(ctx, task)
		if err != nil {
			return err
		}
		return h.finishTask(ctx, parent, task, document)
	})
	if err != nil {
		return nil, err
	}
	return h.records().Tallies(ctx, parent.ID)
}

// cancelTask takes a task that no lane has, or else tells the lane that has it.
func (h handler) cancelTask(ctx context.Context, task spec.TaskID) error {
	record, err := h.records().Find(ctx, task.String(), h.Clock.Now())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return spec.Problemf("there is no task %q", task)
	case err != nil:
		return err
	case record.Common().State.Final():
		return h.watchTask(ctx, task) // An earlier delivery may have stopped short of the result.
	}
	untaken := protocol.Task{Version: protocol.Version, Lane: protocol.NoLane, Cancelled: true}
	if err := store.CreateJSON(ctx, h.Data, protocol.TaskName(task), untaken); err != nil {
		return err
	}
	document, taskErr := h.records().Document(ctx, task)
	parent, arrayErr := h.records().Array(ctx, task.Array)
	if err := errors.Join(taskErr, arrayErr); err != nil || document == nil {
		return err
	}
	lane, taken := parent.LaneOf(document.Lane)
	if !taken {
		return h.finishTask(ctx, parent, task, document)
	}
	v, err := h.takeUp(ctx, protocol.KeyOf(lane.ID))
	if err != nil {
		return err
	}
	v.drop = []int{task.Index}
	if err := v.obey(ctx); err != nil {
		return err
	}
	return h.cancelIdleTask(ctx, parent, v.record(), task)
}

// cancelIdleTask spares a task that has lost its VM the wait for the lane's next.
func (h handler) cancelIdleTask(ctx context.Context, parent *array.Record, lane *job.Base, task spec.TaskID) error {
	stored, err := store.Load[protocol.Task](ctx, h.Data, protocol.TaskName(task))
	last := stored.Value.Last()
	if err != nil || last == nil || last.Lane.JobID != lane.ID || array.Holds(lane, stored.Value) {
		return err
	}
	document := array.Closed(lane, stored.Value)
	document.Cancelled = true
	if _, err := store.WriteJSON(ctx, h.Data, protocol.TaskName(task), document, stored.Generation); err != nil {
		return err
	}
	inHand := protocol.InHand{Lane: document.Lane, Task: task.Index}
	return errors.Join(h.finishTask(ctx, parent, task, &document), h.Data.Delete(ctx, inHand.Name(task.Array)))
}
