package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Retried returns the job that repeats this one. If there can be none, the error is spec.Problems.
func (r *Record) Retried(asked spec.Reference, market placement.Market, publishedAt, now time.Time) (protocol.Submission, error) {
	fresh, budget, spent := asked.Fresh, cmp.Or(asked.Budget, r.Job.Budget), r.cost(now)
	margin := r.margin()
	if fresh {
		spent, margin = 0, 0
	}
	var least float64
	for i, offer := range market.Offers(r.Job.Need()) {
		if usd := spent + margin + float64(r.Job.VMs())*market.Timing.LeastUSD(offer.Offer); i == 0 || usd < least {
			least = usd
		}
	}
	if r.Reason == ReasonBudget && !fresh {
		least = max(least, float64(r.Job.Budget)+0.01)
	}
	switch {
	case r.Lane != nil:
		return protocol.Submission{}, r.OnlyALane("retry")
	case !r.State.Final():
		return protocol.Submission{}, problem("job %q is still %s; wait for it or cancel it, then retry", r.ID, r.State)
	case r.State == Succeeded && !fresh:
		return protocol.Submission{}, problem("job %q succeeded, so there is nothing to go on with; a fresh retry (--fresh) repeats it from its start", r.ID)
	case r.IsTask() && r.Job.Budget > 0 && asked.Budget == 0:
		return protocol.Submission{}, problem("the budget of %s is that of its whole array; retry the array, or give this task a --budget of its own", r.ID)
	case budget > 0 && !fresh && !r.Released:
		return protocol.Submission{}, problem("a VM of job %q may still be spending its budget; run \"mayfly wait %[1]s\", then retry", r.ID)
	case budget > 0 && float64(budget) < least:
		return protocol.Submission{}, problem("a retry of job %q starts with %s spent, and must pay for a VM to boot and save; give it a --budget of at least %s",
			r.ID, spec.AtLeast(spent), spec.AtLeast(least))
	}
	submission := protocol.Submission{Job: r.Job, PublishedAt: publishedAt, Retry: protocol.Retry{Of: r.ID, Fresh: fresh}, Task: r.Task}
	submission.Job.ID, submission.Job.Budget = spec.RetryID(r.ID), budget
	submission.Version = protocol.VersionFor(submission.Job)
	if !fresh {
		submission.Retry.SpentUSD, submission.Retry.MarginUSD = spent, margin
	}
	if !fresh && r.begun() {
		submission.Retry.Continues = true
		submission.Retry.Snapshots, submission.Retry.Worked = r.history().forRetry(), spec.Duration(r.workForRetry())
	}
	if !fresh && r.IsArray() {
		submission.Retry.Only, submission.Retry.Earlier = r.Array.Undone, r.Lineage()
		submission.Retry.TaskTimes = r.taskTimes()
	}
	submission.Sources = r.sourcesFor(submission.Retry)
	return submission, nil
}

// sourcesFor returns what a retry keeps of the job's sources. One that waits anew has no need of what those in after gave before.
func (r *Record) sourcesFor(retry protocol.Retry) protocol.Sources {
	sources := r.Sources
	if retry.Continues {
		return sources
	}
	sources.Artifacts = maps.Clone(sources.Artifacts)
	for _, use := range r.FromAfter() {
		if use.Kind == protocol.Artifacts {
			delete(sources.Artifacts, use.Job)
		} else {
			sources.Snapshots, sources.Ancestors = nil, nil
		}
	}
	return sources
}

// begun reports whether the job, or one that it continues, has done anything with its inputs.
func (r *Record) begun() bool {
	// A retry that an earlier release made shows it only by what it took over.
	tookOver := len(r.Retry.Snapshots) > 0 || r.Retry.Only.Len(r.Job.Tasks()) < r.Job.Tasks()
	hasInputs := r.Wait.Over || len(r.Job.After) == 0
	switch {
	case r.Retry.Continues || (tookOver && hasInputs):
		return true
	case r.IsArray():
		return len(r.Array.Lanes) > 0 && !r.Array.NoneBegun
	default:
		return slices.ContainsFunc(r.Attempts, func(a Attempt) bool {
			return a.Report.Phase == protocol.PhaseSetup || a.commandRan() || len(a.Report.Snapshots) > 0
		})
	}
}

// RetriedTask is Retried for a task, whose own record lacks what holds for its whole array.
// Earlier holds its documents in the arrays that this one repeats, newest first.
func (r *Record) RetriedTask(array *Record, earlier []protocol.Task, asked spec.Reference, market placement.Market, publishedAt, now time.Time) (protocol.Submission, error) {
	task := *r
	task.Job.After = array.Job.After
	for _, document := range earlier {
		before := judgeTask(r.Job, document, now)
		if !before.begun() {
			continue
		}
		task.Retry.Continues = true
		// A lane hands these on when it takes the task, which none may have done.
		if len(task.Attempts) == 0 && len(task.Sources.Snapshots) == 0 {
			task.Sources.Snapshots = before.history().forRetry()
		}
	}
	submission, err := task.Retried(asked, market, publishedAt, now)
	submission.Sources = array.sourcesFor(submission.Retry)
	return submission, err
}

// margin is what the job's VMs may have cost beyond its cost, if Compute bills them as they shut down.
func (r *Record) margin() float64 {
	usd := r.Retry.MarginUSD
	for _, l := range r.Launches {
		if l.gotVM() && !l.StoppedAt.IsZero() {
			usd += max(l.mostCost(l.StoppedAt.Sub(l.StartedAt))-time.Duration(r.metered(&l, l.StoppedAt).For).Hours()*l.USDPerHour, 0)
		}
	}
	for _, lane := range r.Array.Lanes {
		usd += max(lane.MostUSD-lane.Meter.USD, 0)
	}
	return usd
}

// CheckRetry refuses to pass this job, a retry, off as a retry on other terms.
func (r *Record) CheckRetry(asked spec.Reference) error {
	if asked.Budget > 0 && asked.Budget != r.Job.Budget {
		return problem("job %q already repeats %q with another budget, and is untouched; once it is over, retry %[1]q", r.ID, r.Retry.Of)
	}
	if r.Retry.Fresh == asked.Fresh {
		return nil
	}
	from := "its checkpoint"
	if r.Retry.Fresh {
		from = "its start"
	}
	return problem("job %q already repeats %q from %s, and is untouched; once it is over, retry %[1]q", r.ID, r.Retry.Of, from)
}

func problem(format string, args ...any) error {
	return spec.Problems{{Message: fmt.Sprintf(format, args...)}}
}
