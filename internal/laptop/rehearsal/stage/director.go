package stage

import (
	"context"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/fault"
)

// director preempts the job and stops it, each at its time.
type director struct {
	Stage
	evidence *rehearsal.Evidence
	witness  *witness
	// runningSince is when each attempt's command was first seen to run.
	runningSince                  [2]time.Time
	holding, preempted, cancelled bool
}

// direct does whatever a status calls for. After an error it can be called again.
func (d *director) direct(ctx context.Context, status job.Status) error {
	beginning := len(d.evidence.Checkpoints(2)) == 0 && !d.cancelled
	if err := d.noteSnapshots(ctx); err != nil {
		return err
	}
	if beginning && len(status.Attempts) == 2 {
		d.noteSavedAgain()
	}
	// An attempt has an outcome only once its processes are gone.
	if d.holding && status.Attempts[0].Outcome != nil {
		d.witness.lookAtEnd()
		if err := d.release(ctx); err != nil {
			return err
		}
	}
	if err := d.witness.openGates(ctx, status); err != nil || status.State != job.Running {
		return err
	}
	attempt := len(status.Attempts)
	if status.Attempts[attempt-1].CommandAt == nil {
		return nil
	}
	switch why := d.whyMoveOn(attempt); {
	case why == "":
	case attempt == 1 && !d.preempted:
		d.Report.Say(">>> Preempting attempt 1, as %s.", why)
		return d.preempt(ctx)
	case attempt > 1 && !d.cancelled && !d.Finish:
		d.Report.Say(">>> Stopping attempt %d, as %s.", attempt, why)
		_, err := d.Client.Cancel(ctx, status.ID, client.AnswerLimit)
		d.cancelled = err == nil
		return err
	}
	return nil
}

// whyMoveOn is empty for as long as a running attempt has more to show.
func (d *director) whyMoveOn(attempt int) string {
	if attempt > 2 {
		return "a rehearsal judges only two"
	}
	since := &d.runningSince[attempt-1]
	if since.IsZero() {
		*since = time.Now()
	}
	switch {
	case len(d.evidence.Checkpoints(attempt)) > 0 || d.evidence.SavedAgain != "":
		return "it has saved a checkpoint"
	case time.Since(*since) >= d.Patience:
		return "it has saved no checkpoint in " + spec.Duration(d.Patience).String()
	default:
		return ""
	}
}

// hold keeps the files that attempt 1 leaves, however it ends, until they have been looked at.
func (d *director) hold() fault.Fault {
	return fault.Fault{Kind: fault.HoldJob, Argument: d.evidence.Job.ID}
}

func (d *director) preempt(ctx context.Context) error {
	d.holding = true
	if _, err := d.Cloud.Fault(ctx, d.hold()); err != nil {
		return err
	}
	_, err := d.Cloud.Preempt(ctx, localcloud.Preemption{JobID: d.evidence.Job.ID, Notice: d.Notice})
	if localcloud.IsRefusal(err) {
		err = nil // The job has just ended, which the report will say.
	}
	d.preempted = err == nil
	return err
}

func (d *director) release(ctx context.Context) error {
	if !d.holding {
		return nil
	}
	err := d.Cloud.EndFault(ctx, d.hold())
	d.holding = err != nil
	return err
}

// noteSnapshots gathers them as they come, since a job keeps only its newest.
func (d *director) noteSnapshots(ctx context.Context) error {
	if d.cancelled {
		return nil // One that is saved on the way out says nothing of where the attempt began.
	}
	kept, err := d.Client.Checkpoints(ctx, d.evidence.Job.ID)
	for _, c := range slices.Backward(kept) {
		if c.Attempt == nil || *c.Attempt > len(d.evidence.Snapshots) {
			continue
		}
		seen := &d.evidence.Snapshots[*c.Attempt-1]
		if !slices.ContainsFunc(*seen, func(s protocol.Snapshot) bool { return s.Prefix == c.Prefix }) {
			*seen = append(*seen, c.Snapshot)
		}
	}
	return err
}

func (d *director) noteSavedAgain() {
	for _, path := range d.evidence.NumberedCheckpoints() {
		if d.evidence.SavedAgain == "" && d.witness.writtenAgain(path) {
			d.evidence.SavedAgain = path
		}
	}
}
