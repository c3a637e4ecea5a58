package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	// publishPatience is how long the artifacts of a finished command are tried again.
	publishPatience = 30 * time.Minute
	// cancelledSaveLimit bounds the last checkpoint of a cancelled job.
	cancelledSaveLimit = 2 * time.Minute
	// shutdownSkew is how long after a command's exit a shutdown still counts as its cause.
	shutdownSkew = 150 * time.Millisecond
)

// attempt is one run of the job's command.
type attempt struct {
	*agent
	order protocol.Order
	job   spec.Job
	// These three are the agent's own, unless the attempt is a task's or a node's.
	assignment  protocol.Assignment
	reporter    *reporter
	interrupted context.Context

	newWorkspace func(Brief) (Workspace, error)
	// group is set on one of several nodes. The rest is for a task.
	group     *snapshot.Group
	slot      int
	setupTurn chan struct{}
	onSaved   func(protocol.Snapshot)

	workspace Workspace
	// addresses are those of the job's nodes, by rank.
	addresses []string
	// restored is the snapshot that the attempt starts from.
	restored snapshot.Restored
	fetched  atomic.Int64
	// outcome is how the command ended, once it has exited or is about to be signalled.
	outcome snapshot.Outcome
	// beforeSignal, if set, is called while the job is frozen, before each wave of signals and before the kill.
	beforeSignal func()
	// lastWords counts the writes that go on beside the job's stop, and must come before the VM's final report.
	// Tasks share their lane's, so that the next one need not wait.
	lastWords *sync.WaitGroup
}

func (a *agent) runAttempt(ctx context.Context, order protocol.Order) {
	a.reporter.update(func(r *protocol.Report) {
		*r = protocol.Report{Attempt: order.Attempt, Phase: protocol.PhasePreparing, Noticed: r.Noticed, VMImage: a.instance.Image}
		r.Start.BootedAt, a.bootedAt = a.bootedAt, time.Time{}
	})
	t := &attempt{
		agent: a, order: order, job: a.assignment.Job, assignment: a.assignment, reporter: a.reporter, interrupted: a.interrupted,
		newWorkspace: a.Machine.Workspace, lastWords: &sync.WaitGroup{},
	}
	if t.job.Nodes > 1 {
		defer t.joinGroup()()
	}
	run := t.run
	if t.assignment.Lane != nil {
		run = t.runShift
	}
	end := run(ctx)
	t.lastWords.Wait()
	t.finish(end)
	if err := a.reporter.send(ctx); err != nil {
		a.Log.Error("final report not sent", "error", err)
	}
}

func (t *attempt) finish(end ending) {
	t.Machine.Leave(t.assignment.JobID)
	message := t.reporter.presentable(end.message)
	t.reporter.log.Info("attempt ended", "attempt", t.order.Attempt, "ending", end.kind, "detail", message)
	t.reporter.update(func(r *protocol.Report) { r.Ending, r.ExitCode, r.Message = end.kind, end.exitCode, message })
}

// blame takes an error for what an interruption has led to, if there was one.
func (t *attempt) blame(err error) ending {
	if t.interrupted.Err() != nil {
		err = context.Cause(t.interrupted)
	}
	return endingOf(err)
}

func (t *attempt) artifactPrefix() string {
	return protocol.ArtifactPrefix(t.job.ID, t.order.Attempt) + protocol.NodeFolder(t.assignment.Rank)
}

func (t *attempt) mover(patience time.Duration) transfer.Mover {
	return transfer.Mover{Bucket: t.bucket, Tuning: t.Tuning, Patience: patience, Scratch: protocol.PartPrefix(t.job.ID, t.order.Attempt)}
}

// run returns once the job's processes are gone and all that they left is stored.
func (t *attempt) run(ctx context.Context) ending {
	if err := t.prepare(t.interrupted); err != nil {
		return t.blame(err)
	}
	box, err := t.workspace.Open(ctx, Start{Restored: t.restored.Resume, Addresses: t.addresses})
	if err != nil {
		t.workspace.FinishLog()
		return endingOf(err)
	}
	// Only now: opening may change the restored files' modes, which would pass for news.
	saving := t.startSaving(ctx, box)
	defer t.tidyEarlierAttempts(ctx)()
	end := t.execute(ctx, box)

	var uploads sync.WaitGroup
	uploads.Go(t.workspace.FinishLog)
	defer uploads.Wait()
	if end.kind == protocol.EndSucceeded {
		return t.publish(ctx, saving, end)
	}
	saveLimit := publishPatience
	if end.kind == protocol.EndCancelled {
		saveLimit = cancelledSaveLimit
	}
	uploads.Go(func() { _ = saving.finish(ctx, t.outcome, saveLimit) }) // The saver has warned of it.
	switch end.kind {
	case protocol.EndFailed, protocol.EndTimedOut, protocol.EndIdle, protocol.EndCancelled:
		t.salvage()
	}
	return end
}

// execute runs setup and then run in one sandbox, and leaves no process behind.
func (t *attempt) execute(ctx context.Context, box Sandbox) ending {
	defer t.kill(box)
	passTurn := t.awaitSetupTurn()
	defer passTurn()

	stop, cancel := context.WithTimeoutCause(t.interrupted, time.Duration(t.order.TimeLeft),
		&ending{kind: protocol.EndTimedOut, message: fmt.Sprintf("the job reached its timeout of %s", t.job.Timeout)})
	defer cancel()
	t.reporter.startClock()
	defer t.reporter.stopClock()
	stop, finishIdleWatch := t.watchIdle(stop, box)

	end := ending{kind: protocol.EndSucceeded}
	if !t.job.Setup.IsZero() {
		began := time.Now()
		end = t.step(ctx, stop, box, protocol.PhaseSetup, "setup", t.job.Setup)
		passTurn()
		end = t.awaitOthers(stop, "set-up", end)
		t.reporter.update(func(r *protocol.Report) { r.Start.Setup = since(began) })
	}
	if end.kind == protocol.EndSucceeded {
		stop, finishWatch := t.watchGPUs(ctx, stop)
		// What it leaves running may be serving the other nodes.
		end = t.awaitOthers(stop, "done", t.step(ctx, stop, box, protocol.PhaseRunning, "the command", t.job.Run))
		finishWatch()
	}
	finishIdleWatch()
	t.warnGroup(ctx, end)
	t.outcome = outcomeOf(end)
	if end.kind == protocol.EndSucceeded || end.kind == protocol.EndFailed {
		t.terminate(ctx, box, strayGrace)
		return end
	}
	at, began := t.Now().UTC(), time.Now()
	killed := t.terminate(ctx, box, t.graceFor(end))
	sigterm := protocol.Sigterm{At: at, Seconds: time.Duration(since(began)).Seconds(), Killed: killed}
	t.reporter.update(func(r *protocol.Report) { r.Sigterm = sigterm })
	return end
}

// awaitSetupTurn waits before the job's clock starts.
func (t *attempt) awaitSetupTurn() (pass func()) {
	if t.setupTurn != nil && !t.job.Setup.IsZero() {
		select {
		case t.setupTurn <- struct{}{}:
			return sync.OnceFunc(func() { <-t.setupTurn })
		case <-t.interrupted.Done():
		}
	}
	return func() {}
}

// step runs one command until it exits or stop ends. Only a command that exits before any signal
// is sent can succeed: many exit 0 on SIGTERM.
func (t *attempt) step(ctx, stop context.Context, box Sandbox, phase protocol.Phase, name string, command spec.Command) ending {
	if stop.Err() != nil {
		return endingOf(context.Cause(stop))
	}
	t.traffic.enter(phase)
	at := t.Now().UTC()
	exited, err := box.Start(command)
	if err != nil {
		return *broken("start %s: %v", name, err)
	}
	t.reporter.post(ctx, func(r *protocol.Report) {
		if r.Phase = phase; phase == protocol.PhaseRunning {
			r.CommandAt = at
		}
	})

	var exit Exit
	select {
	case exit = <-exited:
	case <-stop.Done():
		return endingOf(context.Cause(stop))
	}
	// A shutdown can signal every process at once, and the job may hear it, and exit, before we do.
	select {
	case <-t.Shutdown.Done():
	case <-time.After(shutdownSkew):
	}
	if t.Shutdown.Err() != nil {
		<-stop.Done()
		return endingOf(context.Cause(stop))
	}
	switch {
	case exit.Code == 0:
		return ending{kind: protocol.EndSucceeded, exitCode: &exit.Code}
	case !box.Intact():
		return *broken("the container died under %s", name)
	default:
		return ending{kind: protocol.EndFailed, exitCode: &exit.Code, message: name + " " + exit.How}
	}
}

// publish stores the job's last state, which another job may start from, and then the output directory.
// A preemption does not stop it: the work is done, and there may be time.
func (t *attempt) publish(ctx context.Context, saving *saving, success ending) ending {
	publishing := func(r *protocol.Report) { r.Phase = protocol.PhasePublishing }
	t.reporter.update(publishing)
	// Storage takes one write a second for a name, and the final report is usually moments away.
	defer time.AfterFunc(2*time.Second, func() { t.reporter.post(ctx, publishing) }).Stop()

	uploading, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.interrupted, func() {
		if cause := context.Cause(t.interrupted); endingOf(cause).kind == protocol.EndCancelled {
			cancel(cause)
		}
	})()
	if err := saving.finish(uploading, snapshot.Succeeded, publishPatience); err != nil {
		why := t.reporter.presentable(err.Error())
		t.reporter.update(func(r *protocol.Report) { r.Unsaved = why })
	}
	mover := t.mover(publishPatience)
	mover.Earlier = saving.saver.Stored()
	err := t.workspace.Publish(uploading, mover, t.artifactPrefix())
	_, onDisk := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return success
	case uploading.Err() != nil:
		return endingOf(context.Cause(uploading))
	case onDisk:
		return *unmet("the command exited 0, but its output directory cannot be read: %v", err)
	default:
		return *broken("the command exited 0, but its artifacts could not be stored: %v", err)
	}
}
