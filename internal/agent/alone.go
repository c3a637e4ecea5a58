package agent

import (
	"context"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// A task that takes its VM down takes its neighbours with it, and nothing says which of them it was. So those that have
// lost their VM more than once run one at a time. The innocent then finish, and the other uses up its own allowance.

// lossesInCompany is how many VMs a task may lose before it runs alone. One loss is more likely the host's doing.
const lossesInCompany = 2

// runSuspects gives the whole VM to each such task in turn.
func (l *laneRun) runSuspects(ctx context.Context) error {
	if len(l.slots) == 1 || len(l.order.Lost) == 0 {
		return nil
	}
	for _, index := range slices.Clone(l.unfinished) {
		losses, err := l.newTask(index).losses(l.taking)
		if err != nil {
			return err
		}
		if losses < lossesInCompany {
			continue
		}
		l.unfinished = slices.DeleteFunc(l.unfinished, func(other int) bool { return other == index })
		if err := l.runAlone(ctx, l.newTask(index)); err != nil {
			return err
		}
	}
	return nil
}

func (l *laneRun) runAlone(ctx context.Context, t *task) error {
	if err := l.taking.Err(); err != nil {
		return err
	}
	begun, err := t.take(l.taking, true)
	if err == nil && begun {
		err = t.run(ctx, 0)
	}
	if err != nil {
		return err
	}
	// The next suspect may take the VM down before this one's last word is stored.
	l.filing.Wait()
	l.sendProgressNow(ctx, 0)
	return nil
}

// sendProgressNow tells the controller that the lane has got past a task, so that the VMs lost so far are not held against it.
func (l *laneRun) sendProgressNow(ctx context.Context, place int) {
	l.noteProgress(place, l.Now().UTC(), 0)
	_ = l.reporter.send(ctx) // The next report says it all again.
}

// losses counts the task's attempts that lost their VM other than by preemption.
func (t *task) losses(ctx context.Context) (losses int, err error) {
	if err := transfer.Retry(ctx, fetchPatience, func() error { return t.read(ctx) }); err != nil {
		return 0, err
	}
	t.closeLast(t.on.job.ID)
	for _, a := range t.document.Attempts {
		if a.Report.Ending == protocol.EndBroken {
			losses++
		}
	}
	return losses, nil
}
