package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// idlePatience is how long a hung job is watched. A VM that has just booted is busy for a while.
const idlePatience = 3 * time.Minute

func (f *follower) vmOf(launch *job.Launch) provider.Ref {
	return provider.Ref{Zone: launch.Zone, Name: protocol.FullVMName(f.client.Deployment.Name, launch.Name)}
}

// awaitSave returns the job's attempt and its VM, once that attempt has stored a checkpoint.
func (f *follower) awaitSave(ctx context.Context) (attempt int, vm provider.Ref, err error) {
	err = f.await(ctx, func(*job.Record) bool {
		last, _ := f.run.lastAttempt()
		return last != nil && last.Outcome == "" && len(last.Report.Snapshots) > 0
	})
	if err != nil {
		return 0, vm, err
	}
	last, launch := f.run.lastAttempt()
	return last.Number, f.vmOf(launch), nil
}

func (f *follower) preempt(ctx context.Context) error {
	attempt, vm, err := f.awaitSave(ctx)
	if err != nil {
		return err
	}
	if err := f.google.compute.Preempt(ctx, vm); err != nil {
		return fmt.Errorf("its VM could not be preempted: %s", messageOf(err))
	}
	f.report.Say("%s: its VM is being preempted", f.name)
	f.run.Disturbed = attempt
	err = f.await(ctx, func(r *job.Record) bool { return r.Attempts[attempt-1].Outcome != "" })
	if err == nil && f.run.Record.Attempts[attempt-1].Outcome == job.OutcomeStopped {
		f.run.Disturbed = 0
		return errors.New("the simulated maintenance did not take its VM away before its timeout")
	}
	return err
}

// deleteVM shuts the VM down under the job, and asks twice with one request ID.
func (f *follower) deleteVM(ctx context.Context) error {
	attempt, vm, err := f.awaitSave(ctx)
	if err != nil {
		return err
	}
	f.run.VM = readingOf(f.google.compute.VM(ctx, vm))
	requestID := uuid.NewString()
	first, err := f.google.compute.Delete(ctx, vm, requestID)
	if err != nil {
		return fmt.Errorf("its VM could not be deleted: %s", messageOf(err))
	}
	f.report.Say("%s: its VM is being deleted", f.name)
	f.run.Disturbed = attempt
	second, err := f.google.compute.Delete(ctx, vm, requestID)
	// Any other failure is no answer.
	if err == nil || slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict}, statusOf(err)) {
		f.run.Deletes = []string{first, cmp.Or(second, messageOf(err))}
	}
	return nil
}

// watchAndCancel looks at the VM of a job that hangs, until its agent has noticed that.
func (f *follower) watchAndCancel(ctx context.Context) error {
	err := f.await(ctx, func(*job.Record) bool {
		last, _ := f.run.lastAttempt()
		return last != nil && last.Number > 1 && !last.Report.CommandAt.IsZero()
	})
	if err != nil {
		return err
	}
	last, launch := f.run.lastAttempt()
	f.run.VM = readingOf(f.google.compute.VM(ctx, f.vmOf(launch)))

	heartbeat, began := f.run.Record.Node(launch.ID()).HeartbeatName(), time.Now()
	err = f.await(ctx, func(*job.Record) bool {
		beat, _, err := store.ReadJSON[protocol.Heartbeat](ctx, f.google.data, heartbeat)
		if err == nil && beat.Attempt == last.Number && beat.Activity != nil {
			f.run.Activity = beat.Activity
		}
		seenIdle := f.run.Activity != nil && time.Duration(f.run.Activity.Idle) >= f.pace.idle
		return seenIdle || time.Since(began) > idlePatience
	})
	return f.cancelUnless(ctx, err)
}

// sampleAndCancel lets a job on a GPU live until its script is done and its agent has stored a sample.
func (f *follower) sampleAndCancel(ctx context.Context) error {
	err := f.await(ctx, func(r *job.Record) bool {
		if r.State != job.Running || errors.Join(f.readFacts(ctx), f.readUsage(ctx)) != nil {
			return false
		}
		return f.run.Facts["finished"] != "" && f.run.Usage != nil
	})
	if _, launch := f.run.lastAttempt(); err == nil {
		f.run.VM = readingOf(f.google.compute.VM(ctx, f.vmOf(launch)))
	}
	return f.cancelUnless(ctx, err)
}

// awaitRefusal does not let the job wait for a quota that will never be enough.
func (f *follower) awaitRefusal(ctx context.Context) error {
	err := f.await(ctx, func(r *job.Record) bool {
		refused := r.Search.Last.Kind != "" && r.Search.Last.Kind != job.RefusedStockout
		return refused || len(r.Attempts) > 0
	})
	return f.cancelUnless(ctx, err)
}

func (f *follower) cancelUnless(ctx context.Context, err error) error {
	if err != nil || f.run.Record.State.Final() {
		return err
	}
	return f.cancel(ctx)
}
