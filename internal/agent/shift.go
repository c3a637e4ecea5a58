package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/agent/machine"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// markInterval lies between two reports of a lane's progress. Each has its record written.
const markInterval = 30 * time.Second

// shift is one attempt of a lane: its VM takes an array's tasks until none is left.
type shift struct {
	*attempt
	lane     *protocol.Lane
	prepared machine.Lane
	picker   *taskPicker
	// setupTurn, if it is set, lets one task at a time run its setup.
	setupTurn chan struct{}
	// filing counts the tasks that are over, and whose last word is still on its way.
	filing sync.WaitGroup
	// lostWord means that one never arrived, so that the next shift must take the task up.
	lostWord atomic.Bool
	yielding atomic.Bool
	// dealing ends when no more tasks may be begun, with how the shift is to end as its cause.
	dealing     context.Context
	stopDealing context.CancelCauseFunc

	mu sync.Mutex
	// unfinished holds the tasks that earlier shifts of the lane had in hand.
	unfinished []int
	dropped    []int
	slots      []slot
	marks      int
	// stopAt is that of the latest order, and hasRun means that a task has ended on this VM.
	stopAt time.Time
	hasRun bool
}

// slot is a part of the VM, and the task that runs on it.
type slot struct {
	task int
	// drop cancels the task. It is nil while there is none.
	drop func()
	// safeAt is up to when the task's work is durable.
	safeAt time.Time
}

// runShift returns once every task that it began is over or has stopped, and its document says so.
func (t *attempt) runShift(ctx context.Context) ending.Ending {
	s := &shift{attempt: t, lane: t.assignment.Lane, slots: make([]slot, t.assignment.Devices.Slots)}
	s.picker = newTaskPicker(t.bucket, s.lane, t.job.Tasks())
	if len(s.slots) > 1 && t.job.Image == "" {
		s.setupTurn = make(chan struct{}, 1) // They would install into the same places.
	}
	if err := s.prepare(t.interrupted); err != nil {
		return t.blame(err)
	}
	t.reporter.startClock()
	defer t.reporter.stopClock()
	t.relay.Listen(t.order.Attempt, s.obey)
	t.reporter.post(ctx, func(r *protocol.Report) { r.Phase, r.CommandAt = protocol.PhaseRunning, t.Now().UTC() })
	marking, stopMarking := context.WithCancel(ctx)
	defer stopMarking()
	go s.sendMarks(marking)

	s.dealing, s.stopDealing = context.WithCancelCause(t.interrupted)
	defer s.stopDealing(nil)
	tired := ending.New(protocol.EndMoved, "its VM was replaced before Compute's run limit could strike a task")
	defer time.AfterFunc(time.Duration(t.order.TimeLeft-s.lane.Timeout), func() { s.stopDealing(tired) }).Stop()

	suspectsErr := s.runSuspects(ctx)
	if suspectsErr != nil {
		s.stopDealing(suspectsErr)
	}
	errs := make([]error, len(s.slots))
	var slots sync.WaitGroup
	for i := range s.slots {
		slots.Go(func() { errs[i] = s.work(ctx, i) })
	}
	slots.Wait()
	s.filing.Wait()
	if suspectsErr == nil && errors.Join(errs...) == nil && !s.lostWord.Load() {
		return ending.Ending{Kind: protocol.EndSucceeded, ExitCode: new(0)}
	}
	return t.blame(context.Cause(s.dealing))
}

func (s *shift) prepare(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	began := time.Now()
	if s.prepared, err = s.Machine.PrepareLane(ctx, s.describe()); err != nil {
		return blameDisk(err)
	}
	s.reporter.update(func(r *protocol.Report) {
		if r.Start.Fetch, r.Start.InputBytes = since(began), s.fetched.Load(); len(s.order.Restore) > 0 {
			r.Restored = s.order.Restore[0].Path
		}
	})
	if s.order.Attempt == 1 && s.job.ID == protocol.LaneID(s.lane.Array, s.lane.Number) {
		return nil
	}
	objects, err := s.mover(fetchPatience).Files(ctx, protocol.LanePrefix(s.lane.Array, s.lane.Number))
	for _, object := range objects {
		if h, ok := protocol.ParseInHand(s.lane.Array, object.Name); ok && h.Task >= 0 && h.Task < s.job.Tasks() {
			s.unfinished = append(s.unfinished, h.Task)
		}
	}
	s.picker.discard(func(index int) bool { return slices.Contains(s.unfinished, index) })
	s.picker.noteMisses(staleAfter)
	return err
}

// work keeps one slot busy. It returns nil only if nothing is left for it.
func (s *shift) work(ctx context.Context, slot int) error {
	for {
		t, err := s.deal(ctx, slot)
		if t != nil {
			err = t.run(ctx, slot)
		}
		if err != nil {
			s.stopDealing(err)
		} else if s.yielding.Load() {
			// Only after a task, so that no VM has booted for nothing.
			s.stopDealing(ending.New(protocol.EndMoved, "it gave its GPUs to a job that comes first in the queue"))
		}
		if t == nil || err != nil {
			return err
		}
	}
}

// deal returns a task with an attempt begun, or nil if there is none to be had.
func (s *shift) deal(ctx context.Context, slot int) (*task, error) {
	for {
		index, ok := s.takeUp()
		resumed := ok
		if !resumed {
			// Even if no more may be begun: to know that none is left spares the lane another VM.
			err := transfer.Retry(s.dealing, fetchPatience, func() (err error) {
				index, ok, err = s.picker.next(ctx)
				return err
			})
			if !ok {
				return nil, err
			}
			if err := s.checkMoney(); err != nil {
				return nil, err
			}
		}
		if err := s.dealing.Err(); err != nil {
			return nil, err
		}
		t := s.newTask(index)
		if begun, err := t.take(s.dealing, resumed); err != nil {
			return nil, err
		} else if begun {
			if len(t.document.Attempts) == 1 {
				s.reporter.update(func(r *protocol.Report) { r.Tasks.Begun++ })
			}
			return t, nil
		}
		if resumed && len(s.order.Lost) > 0 {
			s.markAtOnce(ctx, slot) // The task may just have been given up for the VMs that it lost.
		}
		s.picker.noteMisses(1)
	}
}

func (s *shift) takeUp() (index int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok = len(s.unfinished) > 0; ok {
		index, s.unfinished = s.unfinished[0], s.unfinished[1:]
	}
	return index, ok
}

func (s *shift) obey(order protocol.Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped, s.stopAt = order.Dropped, order.StopAt
	s.yielding.Store(order.Yield)
	for _, slot := range s.slots {
		if slot.drop != nil && slices.Contains(s.dropped, slot.task) {
			slot.drop()
		}
	}
}

func (s *shift) isDropped(index int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.dropped, index)
}

// seat puts a task in a slot or, with a nil drop, empties it.
func (s *shift) seat(place, index int, drop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[place] = (slot{index, drop, s.Now().UTC()}); drop != nil && slices.Contains(s.dropped, index) {
		drop()
	}
}

// markSaved is mark for a task's snapshot, which may hold nothing new, or only new results beside an old checkpoint.
func (s *shift) markSaved(place int, saved protocol.Snapshot) {
	s.mu.Lock()
	safeAt, marked := s.slots[place].safeAt, s.marks > 0
	s.mu.Unlock()
	switch {
	case saved.NoProgress:
	case saved.IsCheckpoint() && saved.WrittenAt.After(safeAt):
		s.mark(place, saved)
	case !marked:
		// One mark shows that the lane is not stalled. More would pass for frequent checkpoints.
		saved.WrittenAt = safeAt
		s.mark(place, saved)
	}
}

// mark notes that a slot's work is durable up to a moment. To the controller that is a checkpoint of the lane, by which it
// judges the deadline, a move and a stall as for any job.
func (s *shift) mark(place int, saved protocol.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks, s.slots[place].safeAt = s.marks+1, saved.WrittenAt
	mark := protocol.Snapshot{Path: fmt.Sprintf("progress-%d-%d", s.order.Attempt, s.marks), Bytes: saved.Bytes * int64(len(s.slots)), SavedAt: s.Now().UTC(), WrittenAt: saved.WrittenAt}
	for _, slot := range s.slots {
		if slot.drop != nil && slot.safeAt.Before(mark.WrittenAt) {
			mark.WrittenAt = slot.safeAt
		}
	}
	s.reporter.update(func(r *protocol.Report) {
		r.Snapshots = append([]protocol.Snapshot{mark}, r.Snapshots[:min(len(r.Snapshots), protocol.KeptSnapshots-1)]...)
	})
}

// countFailure keeps what a task's attempt did in vain out of the lane's useful time.
func (s *shift) countFailure(task protocol.Report) {
	wasted := task.Ran
	if saves := task.Saves(); len(saves) > 0 {
		wasted = min(wasted, spec.Duration(max(s.Now().Sub(saves[0].WrittenAt), 0)))
	}
	s.reporter.update(func(r *protocol.Report) { r.FailedWork += wasted / spec.Duration(len(s.slots)) })
}

func (s *shift) sendMarks(ctx context.Context) {
	for gax.Sleep(ctx, markInterval) == nil {
		_ = s.reporter.send(ctx) // The next says it all again.
	}
}
