package verify

import (
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
)

// These checks are about the deployment as a whole: that a job passes through it, and leaves nothing.

// blame is for a check whose job did not work. That tells against the assumption, unless the job had no chance.
func (r Run) blame() Finding {
	if r.Record == nil {
		return r.unseen()
	}
	hadNoVM := r.Refused.Kind == job.RefusedStockout || r.Refused.Kind == job.RefusedQuota
	wasPreempted := r.attemptThat(job.OutcomePreempted) != nil && r.Disturbed == 0
	if r.Trouble == interruptedMessage || hadNoVM || wasPreempted {
		return r.unseen()
	}
	return failed("%s", r.ending())
}

func firstJobWorks(e Evidence) Finding {
	run := e.Runs[firstJob]
	switch {
	case run.Record == nil && run.Trouble != "" && run.Trouble != interruptedMessage:
		return failed("the submit function did not accept the job: %s", run.Trouble)
	case !run.worked():
		return run.blame()
	case len(run.Facts) == 0 && run.Trouble != "":
		return run.unseen()
	case len(run.Facts) == 0:
		return failed("the job succeeded, but its output is not in its log")
	default:
		return passed("a job was accepted, got a VM, and stored its log and its artifacts")
	}
}

func sweepRuns(e Evidence) Finding {
	switch {
	case !e.SweptAt.Read:
		return e.SweptAt.unseen()
	case e.SweptAt.Value.Before(e.BeganAt.Add(-clockSkew)):
		return failed("no sweep has finished since verify began; see runbooks/sweep-stalled.md")
	default:
		return passed("the scheduler woke the sweep, and that finished")
	}
}

// startTime is from the request for a job's VM to its command.
func startTime(run Run) (time.Duration, bool) {
	attempt, launch := run.lastAttempt()
	if attempt == nil || attempt.Report.CommandAt.IsZero() {
		return 0, false
	}
	return attempt.Report.CommandAt.Sub(launch.RequestedAt), true
}

func bootTime(e Evidence) Finding {
	took, known := startTime(e.Runs[firstJob])
	switch allowed := placement.GoogleTiming.Restart; {
	case !known:
		return e.Runs[firstJob].unseen()
	case took > allowed:
		return failed("the command started %s after its VM was asked for; budgets and deadlines allow %s", short(took), allowed)
	default:
		return passed("the command started %s after its VM was asked for", short(took))
	}
}

func ordersArrive(e Evidence) Finding {
	run := e.Runs[hangJob]
	first, _ := run.attempt(1)
	second, _ := run.attempt(2)
	switch {
	case first == nil || first.Outcome != job.OutcomeFailed || run.Trouble == interruptedMessage:
		return run.unseen()
	case second == nil || second.Launch != first.Launch || second.Report.CommandAt.IsZero():
		return failed("the order to run again did not reach the VM: %s", run.ending())
	case second.Outcome != job.OutcomeCancelled || second.Report.Sigterm.At.IsZero():
		return failed("the cancel did not reach the VM: %s", run.ending())
	default:
		return passed("a retry and a cancel each reached the running VM through its metadata")
	}
}

func missingSecret(e Evidence) Finding {
	run := e.Runs[secretJob]
	switch {
	case run.Record.Reason == job.ReasonDependency && strings.Contains(run.Record.Message, absentSecret):
		return passed("a job whose secret cannot be read failed at once, and named it")
	case run.worked():
		return failed("a job could read the secret %s, which should not exist", absentSecret)
	default:
		return run.blame()
	}
}

func nothingLeft(e Evidence) Finding {
	switch {
	case len(e.Left.Value) > 0:
		return failed("%s", strings.Join(e.Left.Value, "\n"))
	case !e.Left.Read:
		return e.Left.unseen()
	default:
		return passed("Compute lists no VM or disk of these jobs, and their data is deleted")
	}
}
