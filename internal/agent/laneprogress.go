package agent

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// A lane has no checkpoints of its own. It reports up to when all its tasks' work is durable, and by that the controller
// judges its deadline, a move and a stall, as it does by the checkpoints of any other job.

// progressInterval lies between two reports of a lane's progress. Each has its record written.
const progressInterval = 30 * time.Second

// noteSaved is for a task's snapshot, which may hold nothing new, or only new results beside an old checkpoint.
func (l *laneRun) noteSaved(place int, saved protocol.Snapshot) {
	l.mu.Lock()
	safeAt, progressed := l.slots[place].safeAt, l.progressed
	l.mu.Unlock()
	switch {
	case saved.NoProgress:
	case saved.IsCheckpoint() && saved.WrittenAt.After(safeAt):
		l.noteProgress(place, saved.WrittenAt, saved.Bytes)
	case !progressed:
		// Once shows that the lane is not stalled. More would pass for frequent checkpoints.
		l.noteProgress(place, safeAt, saved.Bytes)
	}
}

// noteProgress notes that a slot's work is durable up to a moment, in a snapshot of some size.
func (l *laneRun) noteProgress(place int, safeAt time.Time, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.progressed {
		defer close(l.firstProgress)
	}
	l.progressed, l.slots[place].safeAt = true, safeAt
	all := protocol.Progress{SafeAt: safeAt, Bytes: bytes * int64(len(l.slots))}
	for _, slot := range l.slots {
		if slot.drop != nil && slot.safeAt.Before(all.SafeAt) {
			all.SafeAt = slot.safeAt
		}
	}
	l.reporter.update(func(r *protocol.Report) {
		r.Progress = append([]protocol.Progress{all}, r.Progress[:min(len(r.Progress), protocol.KeptSnapshots-1)]...)
	})
}

// keepSendingProgress sends the first at once, or a lane whose VMs are short-lived would look stalled.
func (l *laneRun) keepSendingProgress(ctx context.Context) {
	first := l.firstProgress
	for {
		select {
		case <-ctx.Done():
			return
		case <-first:
			first = nil
		case <-time.After(progressInterval):
		}
		_ = l.reporter.send(ctx) // The next says it all again.
	}
}

// countFailure keeps what a task's attempt did in vain out of the lane's useful time.
func (l *laneRun) countFailure(task protocol.Report) {
	wasted := task.Ran
	if saves := task.Saves(); len(saves) > 0 {
		wasted = min(wasted, spec.Duration(max(l.Now().Sub(saves[0].WrittenAt), 0)))
	}
	l.reporter.update(func(r *protocol.Report) { r.FailedWork += wasted / spec.Duration(len(l.slots)) })
}
