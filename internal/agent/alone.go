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
func (s *shift) runSuspects(ctx context.Context) error {
	if len(s.slots) == 1 || len(s.order.Lost) == 0 {
		return nil
	}
	for _, index := range slices.Clone(s.unfinished) {
		losses, err := s.newTask(index).losses(s.dealing)
		if err != nil {
			return err
		}
		if losses < lossesInCompany {
			continue
		}
		s.unfinished = slices.DeleteFunc(s.unfinished, func(other int) bool { return other == index })
		if err := s.runAlone(ctx, s.newTask(index)); err != nil {
			return err
		}
	}
	return nil
}

func (s *shift) runAlone(ctx context.Context, t *task) error {
	if err := s.dealing.Err(); err != nil {
		return err
	}
	begun, err := t.take(s.dealing, true)
	if err == nil && begun {
		err = t.run(ctx, 0)
	}
	if err != nil {
		return err
	}
	// The next suspect may take the VM down before this one's last word is stored.
	s.filing.Wait()
	s.markAtOnce(ctx, 0)
	return nil
}

// markAtOnce tells the controller that the lane has got past a task, so that the VMs lost so far are not held against it.
func (s *shift) markAtOnce(ctx context.Context, place int) {
	s.mark(place, protocol.Snapshot{WrittenAt: s.Now().UTC()})
	_ = s.reporter.send(ctx) // The next report says it all again.
}

// losses counts the task's attempts that lost their VM other than by preemption.
func (t *task) losses(ctx context.Context) (losses int, err error) {
	if err := transfer.Retry(ctx, fetchPatience, func() error { return t.read(ctx) }); err != nil {
		return 0, err
	}
	t.closeLast(t.shift.job.ID)
	for _, a := range t.document.Attempts {
		if a.Report.Ending == protocol.EndBroken {
			losses++
		}
	}
	return losses, nil
}
