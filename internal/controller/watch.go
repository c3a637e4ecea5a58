package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
)

// A hint waits for a changing VM only while it is young, and is given up to the sweep when it is old. Trouble that
// lasts, such as deletes that fail, sends hint after hint, and all of them would else poll Compute side by side for hours.
const (
	youngHint = time.Minute
	oldHint   = 5 * time.Minute
)

// groupSpread is the longest that a hint about one node of a group is held back.
const groupSpread = 3 * time.Second

// ErrStillChanging asks for a hint to be delivered again, as no other event may follow it.
var ErrStillChanging = errors.New("a VM is still changing")

// Watch reconciles the job that a hint names. After an error the message must be delivered again.
func (c *Controller) Watch(ctx context.Context, message events.Message) error {
	hint, ok := events.HintOf(message, c.Deployment)
	if !ok {
		return nil
	}
	if hint.Task != nil {
		return c.watchTask(ctx, *hint.Task)
	}
	v, err := c.open(ctx, hint.Key)
	if errors.Is(err, store.ErrNotFound) {
		return nil // A record comes before its VMs. If one is left all the same, the sweep reaps it.
	}
	if err != nil {
		c.Log.Error("hint failed", logging.JobID, hint.JobID, "job_key", hint.Key, "error", err)
		return err
	}
	err = v.watch(ctx, hint, c.Clock.Now().Sub(cmp.Or(message.PublishedAt, c.Clock.Now())))
	if err != nil && !errors.Is(err, ErrStillChanging) {
		v.log.Error("hint failed", "error", err)
	}
	return err
}

func (v *visit) watch(ctx context.Context, hint events.Hint, waited time.Duration) error {
	if hint.Zone != "" && !v.record.Owns(hint.VM) {
		if err := v.reapLateInsert(ctx, gce.Ref{Zone: hint.Zone, Name: hint.VM.String()}); err != nil {
			return err
		}
	}
	seat := job.Seat{Launch: hint.Node.Launch, Rank: hint.Node.Rank}
	v.hinted = seat
	if hint.System {
		v.suspect = seat
	}
	if v.record.Job.Nodes > 1 {
		v.focus = seat
	}
	if v.focus.Rank > 0 && !hint.System {
		// The nodes' events come together. The first handler saves the news of all, and the rest find little to do.
		pause := groupSpread * time.Duration(seat.Rank) / time.Duration(max(v.record.Job.Nodes, 30, seat.Rank))
		if err := cmp.Or(v.Clock.Sleep(ctx, pause), v.reload(ctx)); err != nil {
			return err
		}
	}
	patience := v.Patience
	if waited > youngHint {
		patience = 0
	}
	settled, err := v.repeat(ctx, waited, patience, func(left progress) bool { return left == progress{} })
	if err == nil && !settled && waited < oldHint {
		return ErrStillChanging
	}
	return err
}

// reapLateInsert deletes a VM that appeared after its launch was given up.
func (v *visit) reapLateInsert(ctx context.Context, ref gce.Ref) error {
	instance, err := v.Compute.VM(ctx, ref)
	if err != nil || (instance.State != job.VMRunning && instance.State != job.VMStopped) {
		return err
	}
	// A delete that fails is itself a hint, so only the sweep repeats one.
	if history, err := v.Compute.History(ctx, ref); err != nil || history.Deleting || history.DeleteError != "" {
		return err
	}
	v.log.Warn("reaping an orphan", "kind", gce.KindVM, "name", ref.Name, "zone", ref.Zone)
	return v.Compute.DeleteVM(ctx, ref)
}
