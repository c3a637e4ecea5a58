package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/agent/machine"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// laneRun is one attempt of a lane: its VM takes an array's tasks until none is left.
type laneRun struct {
	*attempt
	lane     *protocol.Lane
	prepared machine.Lane
	picker   *taskPicker
	// setupTurn, if it is set, lets one task at a time run its setup.
	setupTurn chan struct{}
	// filing counts the tasks that are over, and whose last word is still on its way.
	filing sync.WaitGroup
	// lostReport means that one never arrived, so that the lane's next attempt must take the task up.
	lostReport atomic.Bool
	yielding   atomic.Bool
	// taking ends when no more tasks may be begun, with how the attempt is to end as its cause.
	taking     context.Context
	stopTaking context.CancelCauseFunc

	mu sync.Mutex
	// unfinished holds the tasks that earlier attempts of the lane had in hand.
	unfinished []int
	dropped    []int
	slots      []slot
	// progressed means that some progress has been noted, and firstProgress is closed then.
	progressed    bool
	firstProgress chan struct{}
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

// runLane returns once every task that it began is over or has stopped, and its document says so.
func (t *attempt) runLane(ctx context.Context) ending.Ending {
	l := &laneRun{attempt: t, lane: t.assignment.Lane, slots: make([]slot, t.assignment.Devices.Slots), firstProgress: make(chan struct{})}
	l.picker = newTaskPicker(t.bucket, l.lane, t.job.Tasks())
	if len(l.slots) > 1 && t.job.Image == "" {
		l.setupTurn = make(chan struct{}, 1) // They would install into the same places.
	}
	if err := l.prepare(t.interrupted); err != nil {
		return t.blame(err)
	}
	t.reporter.startClock()
	defer t.reporter.stopClock()
	t.relay.Listen(t.order.Attempt, l.obey)
	t.reporter.post(ctx, func(r *protocol.Report) { r.Phase, r.CommandAt = protocol.PhaseRunning, t.Now().UTC() })
	reporting, stopReporting := context.WithCancel(ctx)
	defer stopReporting()
	go l.keepSendingProgress(reporting)

	l.taking, l.stopTaking = context.WithCancelCause(t.interrupted)
	defer l.stopTaking(nil)
	replaced := ending.New(protocol.EndMoved, "its VM was replaced before Compute's run limit could strike a task")
	defer time.AfterFunc(time.Duration(t.order.TimeLeft-l.lane.Timeout), func() { l.stopTaking(replaced) }).Stop()

	suspectsErr := l.runSuspects(ctx)
	if suspectsErr != nil {
		l.stopTaking(suspectsErr)
	}
	errs := make([]error, len(l.slots))
	var slots sync.WaitGroup
	for i := range l.slots {
		slots.Go(func() { errs[i] = l.work(ctx, i) })
	}
	slots.Wait()
	l.filing.Wait()
	if suspectsErr == nil && errors.Join(errs...) == nil && !l.lostReport.Load() {
		return ending.Ending{Kind: protocol.EndSucceeded, ExitCode: new(0)}
	}
	return t.blame(context.Cause(l.taking))
}

func (l *laneRun) prepare(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	began := time.Now()
	if l.prepared, err = l.Machine.PrepareLane(ctx, l.describe()); err != nil {
		return blameDisk(err)
	}
	l.reporter.update(func(r *protocol.Report) {
		r.Start.Fetch, r.Start.InputBytes = since(began), l.fetched.Load()
	})
	if l.order.Attempt == 1 && l.job.ID == protocol.LaneID(l.lane.Array, l.lane.Number) {
		return nil
	}
	objects, err := l.mover(fetchPatience).Files(ctx, protocol.LanePrefix(l.lane.Array, l.lane.Number))
	for _, object := range objects {
		if h, ok := protocol.ParseInHand(l.lane.Array, object.Name); ok && h.Task >= 0 && h.Task < l.job.Tasks() {
			l.unfinished = append(l.unfinished, h.Task)
		}
	}
	l.picker.discard(func(index int) bool { return slices.Contains(l.unfinished, index) })
	l.picker.noteMisses(staleAfter)
	return err
}

// work keeps one slot busy. It returns nil only if nothing is left for it.
func (l *laneRun) work(ctx context.Context, slot int) error {
	for {
		t, err := l.nextTask(ctx, slot)
		if t != nil {
			err = t.run(ctx, slot)
		}
		if err != nil {
			l.stopTaking(err)
		} else if l.yielding.Load() {
			// Only after a task, so that no VM has booted for nothing.
			l.stopTaking(ending.New(protocol.EndMoved, "it gave its GPUs to a job that comes first in the queue"))
		}
		if t == nil || err != nil {
			return err
		}
	}
}

// nextTask returns a task with an attempt begun, or nil if there is none to be had.
func (l *laneRun) nextTask(ctx context.Context, slot int) (*task, error) {
	for {
		index, ok := l.takeUp()
		resumed := ok
		if !resumed {
			// Even if no more may be begun: to know that none is left spares the lane another VM.
			err := transfer.Retry(l.taking, fetchPatience, func() (err error) {
				index, ok, err = l.picker.next(ctx)
				return err
			})
			if !ok {
				return nil, err
			}
			if err := l.checkMoney(); err != nil {
				return nil, err
			}
		}
		if err := l.taking.Err(); err != nil {
			return nil, err
		}
		t := l.newTask(index)
		begun, err := t.take(l.taking, resumed)
		if err != nil {
			return nil, err
		}
		if begun {
			if len(t.document.Attempts) == 1 {
				l.reporter.update(func(r *protocol.Report) { r.Tasks.Begun++ })
			}
			return t, nil
		}
		if resumed && len(l.order.Lost) > 0 {
			l.sendProgressNow(ctx, slot) // The task may just have been given up for the VMs that it lost.
		}
		l.picker.noteMisses(1)
	}
}

func (l *laneRun) takeUp() (index int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unfinished) == 0 {
		return 0, false
	}
	index, l.unfinished = l.unfinished[0], l.unfinished[1:]
	return index, true
}

func (l *laneRun) obey(order protocol.Order) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped, l.stopAt = order.Dropped, order.StopAt
	l.yielding.Store(order.Yield)
	for _, slot := range l.slots {
		if slot.drop != nil && slices.Contains(l.dropped, slot.task) {
			slot.drop()
		}
	}
}

func (l *laneRun) isDropped(index int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.dropped, index)
}

// occupy puts a task in a slot or, with a nil drop, empties it.
func (l *laneRun) occupy(place, index int, drop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slots[place] = slot{index, drop, l.Now().UTC()}
	if drop != nil && slices.Contains(l.dropped, index) {
		drop()
	}
}
