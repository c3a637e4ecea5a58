package sources

import (
	"context"
	"errors"
	"slices"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Others reads every job that one waits for and, once all have succeeded, what it takes from them.
func (f Finder) Others(ctx context.Context, waiter *job.Base) (others *job.Others, err error) {
	others = &job.Others{Jobs: map[string]*job.Base{}}
	var mu sync.Mutex
	err = parallel.Each(waiter.Job.After, func(id string) error {
		other, err := f.awaited(ctx, waiter, id, !waiter.Wait.Entered)
		mu.Lock()
		defer mu.Unlock()
		others.Jobs[id] = other
		return err
	})
	if err == nil && !waiter.Wait.Entered {
		others.Cycle, err = f.findCycle(ctx, waiter, others.Jobs)
	}
	pending := func(id string) bool { return others.Jobs[id] == nil || others.Jobs[id].State != job.Succeeded }
	if err != nil || slices.ContainsFunc(waiter.Job.After, pending) {
		return others, err
	}
	others.Sources, err = f.gather(ctx, waiter.Job, waiter.Sources, func(id string) (string, bool) {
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
	supplied := *waiter
	supplied.Sources, supplied.Job.Workdir = others.Sources, "" // It has claimed its code already.
	others.Unmet, err = f.Claim(ctx, &supplied)
	others.Sources = supplied.Sources
	return others, err
}

// awaited returns the job that stands for an ID in after. For a retry that is the other's latest retry, even if an
// earlier run succeeded, so that a pipeline can be taken up again stage by stage.
func (f Finder) awaited(ctx context.Context, waiter *job.Base, id string, enter bool) (*job.Base, error) {
	// Before the read, as the other lists its waiters after it has ended: one sees the other.
	if enter {
		if err := store.Touch(ctx, f.Records.Control, protocol.WaiterPrefix(protocol.KeyOf(id))+string(waiter.Key())); err != nil {
			return nil, err
		}
	}
	other, err := f.accepted(ctx, id)
	if err != nil || other == nil || waiter.Retry.Of == "" || !other.State.Final() {
		return other, err
	}
	retries := []string{spec.RetryID(id)}
	if task, isTask := spec.ParseTask(id); isTask {
		retries = append(retries, spec.TaskID{Array: spec.RetryID(task.Array), Index: task.Index}.String())
	}
	latest := other
	for _, retryID := range retries {
		retry, err := f.awaited(ctx, waiter, retryID, enter)
		if err != nil {
			return nil, err
		}
		if retry != nil && (latest == other || retry.SubmittedAt.After(latest.SubmittedAt)) {
			latest = retry
		}
	}
	return latest, nil
}

// findCycle follows what the others wait for. A job's marker is written before its walk, so the last of a cycle to arrive finds it.
func (f Finder) findCycle(ctx context.Context, waiter *job.Base, known map[string]*job.Base) ([]string, error) {
	paths := [][]string{}
	for _, id := range waiter.Job.After {
		paths = append(paths, []string{waiter.ID, id})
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
		walked[id] = true
		if !read {
			var err error
			if other, err = f.awaited(ctx, waiter, id, false); err != nil {
				return nil, err
			}
		}
		if id == waiter.ID || (other != nil && other.ID == waiter.ID) {
			return path, nil
		}
		for i := 0; other != nil && other.Waiting() && i < len(other.Job.After); i++ {
			paths = append(paths, append(slices.Clip(path), other.Job.After[i]))
		}
	}
	return nil, nil
}

// accepted finds a job even if it has only its marker yet, and returns nil if there is none.
func (f Finder) accepted(ctx context.Context, id string) (*job.Base, error) {
	found, err := f.Records.FindAccepted(ctx, id, f.Now())
	if err != nil {
		return nil, store.Ignore(err, store.ErrNotFound)
	}
	record := found.Common()
	if record.Kind == protocol.KindTask && !record.Released {
		record.State = job.Running // Only its stored record is its last word.
	}
	return record, nil
}
