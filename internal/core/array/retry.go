package array

import (
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Retried returns the array that runs the tasks which did not succeed or, if it is fresh, all of them.
// If there can be none, the error is spec.Problems.
func (r *Record) Retried(asked spec.Reference, market placement.Market, publishedAt, now time.Time) (protocol.Submission, error) {
	spent := job.Spent{USD: r.cost(now), MarginUSD: r.Retry.MarginUSD}
	for _, lane := range r.Lanes {
		spent.MarginUSD += max(lane.MostUSD-lane.Cost.USD, 0)
	}
	next, err := r.Successor(asked, spent, market, publishedAt)
	if err == nil && !asked.Fresh {
		next.Retry.Only, next.Retry.Earlier, next.Retry.TaskTimes = r.Undone, r.Lineage(), r.taskTimes()
	}
	return next, err
}

// Retried returns the job that repeats a task on a VM of its own. The task's record lacks what holds for its whole array.
// Earlier holds its documents in the arrays that the parent repeats, newest first.
func (t *Task) Retried(
	parent *Record, earlier []protocol.Task, asked spec.Reference, market placement.Market, publishedAt, now time.Time,
) (protocol.Submission, error) {
	if err := t.CheckRepeatable(asked); err != nil {
		return protocol.Submission{}, err
	}
	if t.Job.Budget > 0 && asked.Budget == 0 {
		return protocol.Submission{}, spec.Problemf(
			"the budget of %s is that of its whole array; retry the array, or give this task a --budget of its own", t.ID)
	}
	task := t.Base
	task.Job.After = parent.Job.After
	for _, document := range earlier {
		before := readTask(t.Job, document)
		if !before.Begun() {
			continue
		}
		task.Retry.Continues = true
		// A lane hands these on when it takes the task, which none may have done.
		if len(task.Attempts) == 0 && len(task.Sources.Snapshots) == 0 {
			task.Sources.Snapshots = before.ForRetry()
		}
	}
	next, err := task.Successor(asked, job.Spent{USD: t.View(now).CostUSD}, market, publishedAt)
	next.Sources = parent.SourcesFor(next.Retry)
	return next, err
}
