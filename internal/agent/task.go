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
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// task is one of an array's, in a lane's hands.
type task struct {
	shift *shift
	id    spec.TaskID
	job   spec.Job

	document   protocol.Task
	generation store.Generation
	writtenAt  time.Time
}

func taskID(array string, index int) spec.TaskID { return spec.TaskID{Array: array, Index: index} }

func (s *shift) newTask(index int) *task {
	t := &task{shift: s, id: taskID(s.lane.Array, index), document: protocol.Task{Version: protocol.Version, Lane: s.lane.Number}}
	t.job = s.job.Task(t.id.String(), index)
	t.job.Timeout = s.lane.Timeout
	return t
}

func (t *task) inHand() string {
	return protocol.InHand{Lane: t.shift.lane.Number, Task: t.id.Index}.Name(t.id.Array)
}

// take begins the task's next attempt, unless it is another lane's or over.
func (t *task) take(ctx context.Context, resumed bool) (begun bool, err error) {
	s := t.shift
	next := protocol.TaskAttempt{Shift: protocol.Shift{JobID: s.job.ID, Launch: s.assignment.Launch, Attempt: s.order.Attempt}, Offer: s.assignment.Offer, StartedAt: s.Now().UTC()}
	next.Offer.USDPerHour /= float64(len(s.slots))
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
		s.filing.Go(func() { t.letGo(context.WithoutCancel(ctx)) })
	}
	return begun, err
}

// read leaves to nobody a document that a job has overwritten with junk.
func (t *task) read(ctx context.Context) (err error) {
	t.document, t.generation, err = store.ReadJSON[protocol.Task](ctx, t.shift.bucket, protocol.TaskName(t.id))
	switch {
	case errors.Is(err, store.ErrNotFound):
		t.document = protocol.Task{Version: protocol.Version, Lane: t.shift.lane.Number}
	case store.IsDamaged(err):
		t.document.Lane = protocol.NoLane
	default:
		return err
	}
	return nil
}

// begin writes the document with a new attempt, or with what ends the task.
func (t *task) begin(ctx context.Context, next protocol.TaskAttempt) (begun bool, err error) {
	s, d := t.shift, &t.document
	//mutant:task-owner
	if d.Lane != s.lane.Number {
		return false, nil
	}
	if last := d.Last(); last != nil && last.Shift == next.Shift {
		return !d.Resting(), nil // Our own write, whose reply was lost.
	}
	if job.ProgressOf(t.job, *d).Over {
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
	t.closeLast(s.job.ID)
	if d.Cancelled = s.isDropped(t.id.Index); !job.ProgressOf(t.job, *d).Over {
		t.add(next)
	}
	t.generation, err = store.WriteJSON(ctx, s.bucket, protocol.TaskName(t.id), *d, t.generation)
	t.writtenAt = time.Now()
	return err == nil && !d.Resting(), err
}

// countUnreported takes how long an attempt ran from its VM's last heartbeat.
func (t *task) countUnreported(ctx context.Context, last *protocol.TaskAttempt) error {
	lane, _, err := store.ReadJSON[protocol.Heartbeat](ctx, t.shift.bucket, protocol.Node{JobID: last.Shift.JobID, Launch: last.Shift.Launch}.HeartbeatName())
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
	known := last.Shift.JobID == laneID
	switch r, lost := &last.Report, known && slices.Contains(t.shift.order.Lost, last.Shift.Attempt); {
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
	for _, array := range t.shift.lane.Earlier {
		earlier, _, err := store.ReadJSON[protocol.Task](ctx, t.shift.bucket, protocol.TaskName(taskID(array, t.id.Index)))
		if restore := job.ProgressOf(t.job, earlier).ForRetry; len(restore) > 0 {
			return restore, nil
		}
		if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
			return nil, err
		}
	}
	return t.shift.lane.Start, nil
}

// pickUp comes before the task's document, so that the lane's next VM finds whatever this one has begun.
func (t *task) pickUp(ctx context.Context) error {
	return transfer.Retry(ctx, fetchPatience, func() error {
		_, err := t.shift.bucket.Write(ctx, t.inHand(), nil, store.IfAbsent)
		return store.Ignore(err, store.ErrConflict)
	})
}

// letGo is for a task that is over or another's. If it fails, the lane's next VM only has one more document to read.
func (t *task) letGo(ctx context.Context) {
	_ = transfer.Retry(ctx, time.Minute, func() error { return t.shift.bucket.Delete(ctx, t.inHand()) })
}

// run returns nil once the task is over, and else why its VM can do no more for it.
func (t *task) run(ctx context.Context, slot int) error {
	s := t.shift
	interrupted, interrupt := context.WithCancelCause(s.interrupted)
	defer interrupt(nil)
	s.seat(slot, t.id.Index, func() { interrupt(ending.Cancelled()) })
	defer s.seat(slot, 0, nil)
	for {
		a := t.attempt(interrupted, slot)
		drop := s.reporter.adopt(t.id.Index, a.reporter)
		end := a.run(ctx)
		drop()
		own, _ := s.reporter.current()
		a.reporter.update(func(r *protocol.Report) { r.Noticed = own.Noticed })
		a.finish(end)
		report, _ := a.reporter.current()
		document := withReport(t.document, report)
		if report.Ending != protocol.EndSucceeded && s.interrupted.Err() == nil {
			s.countFailure(report)
		}
		if job.ProgressOf(t.job, document).Over {
			t.noteOver(document)
			// The next task does not wait for this.
			s.mark(slot, protocol.Snapshot{WrittenAt: s.Now().UTC()})
			s.filing.Go(func() { t.file(ctx, a.reporter) })
			return nil
		}
		if err := a.reporter.send(ctx); err != nil {
			return fmt.Errorf("store what became of task %s: %w", t.id, err)
		}
		if report.Ending != protocol.EndFailed || s.dealing.Err() != nil {
			return cmp.Or(context.Cause(s.dealing), error(ending.New(report.Ending, "task %d: %s", t.id.Index, report.Message)))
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
	next.StartedAt = t.shift.Now().UTC()
	t.add(next)
	r := t.reporter()
	r.update(func(*protocol.Report) {})
	err := r.send(ctx)
	t.generation, t.writtenAt = r.generation, r.writtenAt
	return err
}

func (t *task) file(ctx context.Context, r *reporter) {
	if err := r.send(ctx); err != nil {
		t.shift.lostWord.Store(true)
		t.shift.stopDealing(fmt.Errorf("store what became of task %s: %w", t.id, err))
		return
	}
	t.letGo(ctx)
}

// reporter writes the report of the task's last attempt into its document.
func (t *task) reporter() *reporter {
	s, document := t.shift, t.document
	r := newReporter(s.bucket, protocol.TaskName(t.id), s.Log.With("task", t.id.Index), s.Now)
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
	s := t.shift
	progress := job.ProgressOf(t.job, t.document)
	a := &attempt{
		agent: s.agent, job: t.job, assignment: s.assignment, reporter: t.reporter(), interrupted: interrupted,
		order: protocol.Order{
			Attempt: len(t.document.Attempts), TimeLeft: spec.Duration(progress.TimeLeft), Restore: progress.Restore, PassedOver: progress.PassedOver,
		},
		newWorkspace: s.prepared.Workspace, slot: slot, setupTurn: s.setupTurn, finalWrites: s.finalWrites,
		onSaved: func(saved protocol.Snapshot) { s.markSaved(slot, saved) },
	}
	a.assignment.JobID, a.assignment.Job, a.assignment.Task = t.job.ID, t.job, protocol.TaskPlace{Index: t.id.Index, Count: s.job.Tasks()}
	own, _ := s.reporter.current()
	a.reporter.update(func(r *protocol.Report) { r.Image, r.VMImage = own.Image, own.VMImage })
	return a
}
