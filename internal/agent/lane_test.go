package agent

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestALaneReportsOnlyWhatIsNew(t *testing.T) {
	began := time.Now().UTC()
	now := func() time.Time { return began }
	lane := &attempt{agent: &agent{Agent: Agent{Now: now}}, reporter: newReporter(nil, "", slog.New(slog.DiscardHandler), now)}
	l := &laneRun{attempt: lane, slots: make([]slot, 1)}
	l.occupy(0, 0, func() {})
	progressAfter := func(saved protocol.Snapshot) (safeAt []time.Time) {
		l.noteSaved(0, saved)
		report, _ := l.reporter.current()
		for _, progress := range report.Progress {
			safeAt = append(safeAt, progress.SafeAt)
		}
		return safeAt
	}
	later, results := began.Add(time.Hour), protocol.Snapshot{Amends: "restored", WrittenAt: began.Add(-time.Hour)}
	assert.Empty(t, progressAfter(protocol.Snapshot{NoProgress: true, WrittenAt: later}))
	assert.Equal(t, []time.Time{began}, progressAfter(results))
	assert.Equal(t, []time.Time{began}, progressAfter(results))
	assert.Equal(t, []time.Time{later, began}, progressAfter(protocol.Snapshot{WrittenAt: later}))
}
