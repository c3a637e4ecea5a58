package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Shelf reads what is stored of jobs, for the controller and for its clients.
type Shelf struct{ Control, Data store.Objects }

func (c *Controller) shelf() Shelf { return Shelf{c.Control, c.Data} }

func (c *Controller) find(ctx context.Context, id string) (job.Record, error) {
	return c.shelf().Find(ctx, id, c.Clock.Now())
}

func (s Shelf) record(ctx context.Context, id string) (job.Record, error) {
	record, _, err := store.ReadJSON[job.Record](ctx, s.Control, protocol.RecordName(protocol.KeyOf(id)))
	return record, err
}

// Find returns a job's record. A task has none until it is over, so its array's and its own document stand in.
// For a task that succeeded before its array was retried, the record is the earlier array's task's.
func (s Shelf) Find(ctx context.Context, id string, now time.Time) (job.Record, error) {
	record, notFound := s.record(ctx, id)
	task, isTask := spec.ParseTask(id)
	if !isTask || store.Ignore(notFound, store.ErrNotFound) != nil {
		return record, notFound
	}
	array, err := s.record(ctx, task.Array)
	switch {
	case err != nil:
		return job.Record{}, err
	case notFound == nil:
		record.Data = array.DataOfTasks()
		return record, nil
	case !array.IsArray() || task.Index >= array.Job.Tasks():
		return job.Record{}, notFound
	case !array.Retry.Only.Has(task.Index):
		return s.Find(ctx, spec.TaskID{Array: array.Retry.Of, Index: task.Index}.String(), now)
	}
	document, err := s.closedTask(ctx, task)
	if err != nil {
		return job.Record{}, err
	}
	record = array.TaskRecord(task.Index, document, now)
	record.Released, record.Data = array.State.Final(), array.DataOfTasks()
	return record, nil
}

// task returns nil for one that no lane has taken. One that a job has overwritten with junk has said nothing, and never will.
func (s Shelf) task(ctx context.Context, task spec.TaskID) (*protocol.Task, error) {
	document, _, err := store.ReadJSON[protocol.Task](ctx, s.Data, protocol.TaskName(task))
	switch {
	case store.IsDamaged(err):
		return &protocol.Task{Lane: protocol.NoLane}, nil
	case err != nil:
		return nil, store.Ignore(err, store.ErrNotFound)
	default:
		return &document, nil
	}
}

// closedTask is task, with an attempt ended that went with its VM. The lane's next VM writes that.
func (s Shelf) closedTask(ctx context.Context, task spec.TaskID) (*protocol.Task, error) {
	document, err := s.task(ctx, task)
	if err != nil || document == nil || document.Resting() {
		return document, err
	}
	// The lane is read first, or a task that reports between the two reads would look lost.
	shift := document.Last().Shift
	lane, err := s.record(ctx, shift.JobID)
	if err != nil || lane.Holds(*document) {
		return document, store.Ignore(err, store.ErrNotFound)
	}
	if document, err = s.task(ctx, task); err != nil || document == nil || document.Resting() || document.Last().Shift != shift {
		return document, err
	}
	return new(lane.Closed(*document)), nil
}

// Lanes reads an array's lanes, and then the tasks in their hands. It returns all that it could read beside any error.
func (s Shelf) Lanes(ctx context.Context, array *job.Record) (job.ArraySighting, error) {
	seen := job.ArraySighting{Lanes: map[string]*job.Record{}}
	var mu sync.Mutex
	lanesErr := each(array.Array.Lanes, func(lane job.Lane) error {
		if lane.Released {
			return nil
		}
		record, err := s.record(ctx, lane.ID)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			seen.Lanes[lane.ID] = &record
		}
		return store.Ignore(err, store.ErrNotFound)
	})
	objects, err := store.Collect(s.Data.List(ctx, protocol.InHandPrefix(array.ID), ""))
	if err == nil {
		seen.InHand = parseEach(objects, array.ID, protocol.ParseInHand)
	}
	return seen, errors.Join(lanesErr, err)
}

// Tallies lists how an array's finished tasks ended, by index.
func (s Shelf) Tallies(ctx context.Context, array string) ([]protocol.Tally, error) {
	objects, err := store.Collect(s.Data.List(ctx, protocol.TallyPrefix(array), ""))
	if err != nil {
		return nil, err
	}
	return parseEach(objects, array, protocol.ParseTally), nil
}

// parseEach never returns nil, which stands for a listing that failed.
func parseEach[T any](objects []store.Object, array string, parse func(array, name string) (T, bool)) []T {
	parsed := []T{}
	for _, object := range objects {
		if item, ok := parse(array, object.Name); ok {
			parsed = append(parsed, item)
		}
	}
	return parsed
}
