package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// lookAtOthers returns nil unless it could read every job that this one waits for.
func (v *visit) lookAtOthers(ctx context.Context) *job.Others {
	others, err := v.readOthers(ctx)
	if err != nil {
		v.log.Warn("read failed", "error", err)
		return nil
	}
	return others
}

func (v *visit) readOthers(ctx context.Context) (others *job.Others, err error) {
	others = &job.Others{Jobs: map[string]*job.Record{}}
	var mu sync.Mutex
	err = each(v.record.Job.After, func(id string) error {
		other, err := v.awaited(ctx, id, !v.record.Wait.Entered)
		mu.Lock()
		defer mu.Unlock()
		others.Jobs[id] = other
		return err
	})
	if err == nil && !v.record.Wait.Entered {
		others.Cycle, err = v.findCycle(ctx, others.Jobs)
	}
	if err != nil || slices.ContainsFunc(v.record.Job.After, func(id string) bool { return others.Jobs[id] == nil || others.Jobs[id].State != job.Succeeded }) {
		return others, err
	}
	others.Sources, err = v.gather(ctx, v.record.Job, v.record.Sources, func(id string) (string, bool) {
		if other := others.Jobs[id]; other != nil {
			return other.ID, true
		}
		return "", false
	})
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		others.Unmet = problems.Error()
		return others, nil
	}
	if err != nil {
		return others, err
	}
	supplied := v.record
	supplied.Sources, supplied.Job.Workdir = others.Sources, "" // It has claimed its code already.
	others.Unmet, err = v.claim(ctx, &supplied)
	others.Sources = supplied.Sources
	return others, err
}

// awaited returns the job that stands for an ID in after. For a retry that is the other's latest retry, even if an
// earlier run succeeded, so that a pipeline can be taken up again stage by stage.
func (v *visit) awaited(ctx context.Context, id string, enter bool) (*job.Record, error) {
	// Before the read, as the other lists its waiters after it has ended: one sees the other.
	if enter {
		_, err := v.Control.Write(ctx, protocol.WaiterPrefix(protocol.KeyOf(id))+string(v.record.Key()), nil, store.IfAbsent)
		if store.Ignore(err, store.ErrConflict) != nil {
			return nil, err
		}
	}
	other, err := v.accepted(ctx, id)
	if err != nil || other == nil || v.record.Retry.Of == "" || !other.State.Final() {
		return other, err
	}
	retries := []string{spec.RetryID(id)}
	if task, isTask := spec.ParseTask(id); isTask {
		retries = append(retries, spec.TaskID{Array: spec.RetryID(task.Array), Index: task.Index}.String())
	}
	latest := other
	for _, retryID := range retries {
		retry, err := v.awaited(ctx, retryID, enter)
		if err != nil {
			return nil, err
		}
		if retry != nil && (latest == other || retry.SubmittedAt.After(latest.SubmittedAt)) {
			latest = retry
		}
	}
	return latest, nil
}

// accepted finds a job even if it has only its marker yet, and returns nil if there is none.
func (c *Controller) accepted(ctx context.Context, id string) (*job.Record, error) {
	record, err := c.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		var submission protocol.Submission
		if submission, _, err = store.ReadJSON[protocol.Submission](ctx, c.Control, protocol.MarkerName(protocol.KeyOf(id))); err == nil {
			record = job.NewRecord(submission)
		} else if errors.Is(err, store.ErrNotFound) {
			record, err = c.find(ctx, id) // The marker goes only once there is a record.
		}
	}
	if err != nil {
		return nil, store.Ignore(err, store.ErrNotFound)
	}
	if record.IsTask() && !record.Released {
		record.State = job.Running // Only its stored record is its last word.
	}
	return &record, nil
}

// findCycle follows what the others wait for. A job's marker is written before its walk, so the last of a cycle to arrive finds it.
func (v *visit) findCycle(ctx context.Context, known map[string]*job.Record) ([]string, error) {
	paths := [][]string{}
	for _, id := range v.record.Job.After {
		paths = append(paths, []string{v.record.ID, id})
	}
	walked := map[string]bool{}
	for ; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		id := path[len(path)-1]
		if task, isTask := spec.ParseTask(id); isTask {
			id = task.Array
		}
		if walked[id] {
			continue
		}
		other, read := known[id]
		if walked[id] = true; !read {
			var err error
			if other, err = v.awaited(ctx, id, false); err != nil {
				return nil, err
			}
		}
		if id == v.record.ID || (other != nil && other.ID == v.record.ID) {
			return path, nil
		}
		for i := 0; other != nil && other.Waiting() && i < len(other.Job.After); i++ {
			paths = append(paths, append(slices.Clip(path), other.Job.After[i]))
		}
	}
	return nil, nil
}

// wakeWaiters visits the jobs that wait for one which has ended.
func (c *Controller) wakeWaiters(ctx context.Context, ended protocol.Key) {
	prefix := protocol.WaiterPrefix(ended)
	waiters, err := store.Collect(c.Control.List(ctx, prefix, ""))
	if err == nil {
		err = c.releaseTogether(ctx, func(c *Controller) error {
			return each(waiters, func(waiter store.Object) error {
				v, err := c.resume(ctx, protocol.Key(strings.TrimPrefix(waiter.Name, prefix)))
				if err == nil && v.record.Waiting() {
					err = v.obey(ctx)
				}
				return errors.Join(store.Ignore(err, store.ErrNotFound), c.Control.Delete(ctx, waiter.Name))
			})
		})
	}
	if err != nil {
		c.Log.Warn("some waiting jobs are left to the sweep", "error", err)
	}
}
