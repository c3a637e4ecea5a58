package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// task is one of an array's, in a lane's hands.
type task struct {
	// on is the attempt of the lane that runs it.
	on  *laneRun
	id  spec.TaskID
	job spec.Job

	document   protocol.Task
	generation store.Generation
	writtenAt  time.Time
}

func taskID(arrayID string, index int) spec.TaskID { return spec.TaskID{Array: arrayID, Index: index} }

func (l *laneRun) newTask(index int) *task {
	t := &task{on: l, id: taskID(l.lane.Array, index), document: protocol.Task{Version: protocol.Version, Lane: l.lane.Number}}
	t.job = l.job.Task(t.id.String(), index)
	t.job.Timeout = l.lane.Timeout
	return t
}

func (t *task) inHand() string {
	return protocol.InHand{Lane: t.on.lane.Number, Task: t.id.Index}.Name(t.id.Array)
}

// take begins the task's next attempt, unless it is another lane's or over.
func (t *task) take(ctx context.Context, resumed bool) (begun bool, err error) {
	l := t.on
	next := protocol.TaskAttempt{
		Lane:  protocol.LaneAttempt{JobID: l.job.ID, Launch: l.assignment.Launch, Attempt: l.order.Attempt},
		Offer: l.assignment.Offer, StartedAt: l.Now().UTC(),
	}
	next.Offer.USDPerHour /= float64(len(l.slots))
	if !resumed {
		if err := t.pickUp(ctx); err != nil {
			return false, err
		}
	}
	// A new task has no document to read, until a write says otherwise.
	mayExist := resumed
	try := func() error {
		if mayExist {
			if err := t.read(ctx); err != nil {
				return err
			}
		}
		mayExist = true
		begun, err = t.begin(ctx, next)
		return err
	}
	for {
		if err = transfer.Retry(ctx, fetchPatience, try, store.ErrConflict); !errors.Is(err, store.ErrConflict) {
			break
		}
	}
	if err == nil && !begun {
		l.filing.Go(func() { t.putDown(context.WithoutCancel(ctx)) })
	}
	return begun, err
}

// read leaves to nobody a document that a job has overwritten with junk.
func (t *task) read(ctx context.Context) (err error) {
	t.document, t.generation, err = store.ReadJSON[protocol.Task](ctx, t.on.bucket, protocol.TaskName(t.id))
	switch {
	case errors.Is(err, store.ErrNotFound):
		t.document = protocol.Task{Version: protocol.Version, Lane: t.on.lane.Number}
	case store.IsDamaged(err):
		t.document.Lane = protocol.NoLane
	default:
		return err
	}
	return nil
}

// begin writes the document with a new attempt, or with what ends the task.
func (t *task) begin(ctx context.Context, next protocol.TaskAttempt) (begun bool, err error) {
	l, d := t.on, &t.document
	//mutant:task-owner
	if d.Lane != l.lane.Number {
		return false, nil
	}
	if last := d.Last(); last != nil && last.Lane == next.Lane {
		return !d.Resting(), nil // Our own write, whose reply was lost.
	}
	if array.Judge(t.job, *d).Over {
		return false, nil
	}
	if t.generation == store.IfAbsent {
		d.Inherited, err = t.inheritance(ctx)
	} else if !d.Resting() {
		err = t.countUnreported(ctx, d.Last())
	}
	if err != nil {
		return false, err
	}
	t.closeLast(l.job.ID)
	d.Cancelled = l.isDropped(t.id.Index)
	if !array.Judge(t.job, *d).Over {
		t.add(next)
	}
	t.generation, err = store.WriteJSON(ctx, l.bucket, protocol.TaskName(t.id), *d, t.generation)
	t.writtenAt = time.Now()
	return err == nil && !d.Resting(), err
}

// countUnreported takes how long an attempt ran from its VM's last heartbeat.
func (t *task) countUnreported(ctx context.Context, last *protocol.TaskAttempt) error {
	lane, _, err := store.ReadJSON[protocol.Heartbeat](ctx, t.on.bucket, protocol.Node{JobID: last.Lane.JobID, Launch: last.Lane.Launch}.HeartbeatName())
	if r, beat := &last.Report, lane.Tasks[t.id.Index]; beat.Attempt == r.Attempt && beat.Ran > r.Ran {
		r.Ran = beat.Ran
		if end := last.StartedAt.Add(time.Duration(r.Ran)); end.After(r.WrittenAt) {
			r.WrittenAt = end
		}
	}
	return store.Ignore(store.Ignore(err, store.ErrNotFound), store.ErrUnreadable)
}

// closeLast ends an attempt that went with its VM, and corrects one that took a preemption for a fault.
func (t *task) closeLast(laneID string) {
	last := t.document.Last()
	if last == nil {
		return
	}
	known := last.Lane.JobID == laneID
	lost := known && slices.Contains(t.on.order.Lost, last.Lane.Attempt)
	switch r := &last.Report; {
	case r.Ending == "" && lost:
		r.Ending, r.Message = protocol.EndBroken, "its VM was lost"
	case r.Ending == "" || (r.Ending == protocol.EndBroken && known && !lost):
		r.Ending, r.Message = protocol.EndPreempted, "its VM was preempted"
	}
}

// keptInFull is how many of a task's attempts keep their warnings, so that its document stays small.
const keptInFull = 4

func (t *task) add(next protocol.TaskAttempt) {
	attempts := t.document.Attempts
	if old := len(attempts) - keptInFull; old >= 0 {
		attempts[old].Report.Warnings, attempts[old].Report.Message = nil, fmt.Sprintf("%.100s", attempts[old].Report.Message)
	}
	next.Report = protocol.Report{Attempt: len(attempts) + 1, WrittenAt: next.StartedAt, Phase: protocol.PhasePreparing}
	t.document.Attempts = append(t.document.Attempts, next)
}

// inheritance is what the task had saved in the latest array that began it.
func (t *task) inheritance(ctx context.Context) ([]protocol.Snapshot, error) {
	for _, id := range t.on.lane.Earlier {
		earlier, _, err := store.ReadJSON[protocol.Task](ctx, t.on.bucket, protocol.TaskName(taskID(id, t.id.Index)))
		if restore := array.Judge(t.job, earlier).ForRetry; len(restore) > 0 {
			return restore, nil
		}
		if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
			return nil, err
		}
	}
	return t.on.lane.Start, nil
}

// pickUp comes before the task's document, so that the lane's next VM finds whatever this one has begun.
func (t *task) pickUp(ctx context.Context) error {
	return transfer.Retry(ctx, fetchPatience, func() error {
		return store.Touch(ctx, t.on.bucket, t.inHand())
	})
}

// putDown is for a task that is over or another'l. If it fails, the lane's next VM only has one more document to read.
func (t *task) putDown(ctx context.Context) {
	_ = transfer.Retry(ctx, time.Minute, func() error { return t.on.bucket.Delete(ctx, t.inHand()) })
}

// run returns nil once the task is over, and else why its VM can do no more for it.
func (t *task) run(ctx context.Context, slot int) error {
	l := t.on
	interrupted, interrupt := context.WithCancelCause(l.interrupted)
	defer interrupt(nil)
	l.occupy(slot, t.id.Index, func() { interrupt(ending.Cancelled()) })
	defer l.occupy(slot, 0, nil)
	for {
		a := t.attempt(interrupted, slot)
		drop := l.reporter.adopt(t.id.Index, a.reporter)
		end := a.run(ctx)
		drop()
		own, _ := l.reporter.current()
		a.reporter.update(func(r *protocol.Report) { r.Noticed = own.Noticed })
		a.finish(end)
		report, _ := a.reporter.current()
		document := withReport(t.document, report)
		if report.Ending != protocol.EndSucceeded && l.interrupted.Err() == nil {
			l.countFailure(report)
		}
		if array.Judge(t.job, document).Over {
			t.noteOver(document)
			// The next task does not wait for this.
			l.noteProgress(slot, l.Now().UTC(), 0)
			l.filing.Go(func() { t.file(ctx, a.reporter) })
			return nil
		}
		if err := a.reporter.send(ctx); err != nil {
			return fmt.Errorf("store what became of task %s: %w", t.id, err)
		}
		if report.Ending != protocol.EndFailed || l.taking.Err() != nil {
			return cmp.Or(context.Cause(l.taking), error(ending.New(report.Ending, "task %d: %s", t.id.Index, report.Message)))
		}
		if err := t.again(ctx, document, a.reporter); err != nil {
			return err
		}
	}
}

// again begins another attempt of a task that has failed, and has retries left or an earlier snapshot to go back to.
func (t *task) again(ctx context.Context, document protocol.Task, last *reporter) error {
	t.document, t.generation, t.writtenAt = document, last.generation, last.writtenAt
	next := *document.Last()
	next.StartedAt = t.on.Now().UTC()
	t.add(next)
	r := t.reporter()
	r.update(func(*protocol.Report) {})
	err := r.send(ctx)
	t.generation, t.writtenAt = r.generation, r.writtenAt
	return err
}

func (t *task) file(ctx context.Context, r *reporter) {
	if err := r.send(ctx); err != nil {
		t.on.lostReport.Store(true)
		t.on.stopTaking(fmt.Errorf("store what became of task %s: %w", t.id, err))
		return
	}
	t.putDown(ctx)
}

// reporter writes the report of the task's last attempt into its document.
func (t *task) reporter() *reporter {
	l, document := t.on, t.document
	r := newReporter(l.bucket, protocol.TaskName(t.id), l.Log.With("task", t.id.Index), l.Now)
	r.report, r.generation, r.writtenAt, r.pace = document.Last().Report, t.generation, t.writtenAt, time.Second
	r.document = func(report protocol.Report) any { return withReport(document, report) }
	return r
}

func withReport(d protocol.Task, last protocol.Report) protocol.Task {
	d.Attempts = slices.Clone(d.Attempts)
	d.Last().Report, d.Cancelled = last, last.Ending == protocol.EndCancelled
	return d
}

func (t *task) attempt(interrupted context.Context, slot int) *attempt {
	l := t.on
	a := &attempt{
		agent: l.agent, job: t.job, assignment: l.assignment, reporter: t.reporter(), interrupted: interrupted,
		order:        array.Judge(t.job, t.document).Next,
		newWorkspace: l.prepared.Workspace, slot: slot, setupTurn: l.setupTurn, finalWrites: l.finalWrites,
		onSaved: func(saved protocol.Snapshot) { l.noteSaved(slot, saved) },
	}
	a.assignment.JobID, a.assignment.Job, a.assignment.Task = t.job.ID, t.job, protocol.TaskPlace{Index: t.id.Index, Count: l.job.Tasks()}
	own, _ := l.reporter.current()
	a.reporter.update(func(r *protocol.Report) { r.Image, r.VMImage = own.Image, own.VMImage })
	return a
}
