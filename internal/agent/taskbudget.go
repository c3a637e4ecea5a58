package agent

import (
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Under a budget a lane begins no task that it could not finish. It ends instead, and its array hands the money out again.

// checkMoney returns why no new task is to be begun, or nil. A VM always tries its first, so that none has booted for nothing.
func (l *laneRun) checkMoney() error {
	l.mu.Lock()
	stopAt, hasRun := l.stopAt, l.hasRun
	l.mu.Unlock()
	if l.job.Budget == 0 || !hasRun {
		return nil
	}
	report, _ := l.reporter.current()
	times := report.Tasks.Times
	switch {
	case l.lane.Trial && times.Fair(l.lane.Timeout):
		return ending.New(protocol.EndMoved, "it has shown how long a task takes, so that the budget can be shared out")
	case !stopAt.IsZero() && stopAt.Sub(l.Now()) < time.Duration(max(times.Longest, l.lane.TaskTime)):
		return ending.New(protocol.EndMoved, "another task would not end before the VM's run limit")
	default:
		return nil
	}
}

// noteOver tells the controller how long a task took, if that says what others will need.
func (t *task) noteOver(document protocol.Task) {
	l := t.on
	l.mu.Lock()
	l.hasRun = true
	l.mu.Unlock()

	last := document.Last()
	if last.Report.Ending != protocol.EndSucceeded || t.begunInEarlierArray() {
		return
	}
	took := spec.Duration(max(l.Now().Sub(last.StartedAt).Round(time.Millisecond), time.Millisecond))
	if last.Report.Restored != "" {
		for _, earlier := range document.Attempts[:len(document.Attempts)-1] {
			took += earlier.Report.Ran
		}
	}
	l.reporter.update(func(r *protocol.Report) { r.Tasks.Times = r.Tasks.Times.Plus(protocol.OneTask(took)) })
}

func (t *task) begunInEarlierArray() bool {
	inherited, start := t.document.Inherited, t.on.lane.Start
	return len(inherited) > 0 && (len(start) == 0 || inherited[0].Prefix != start[0].Prefix)
}
