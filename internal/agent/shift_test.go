package agent

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestALaneMarksOnlyWhatIsNew(t *testing.T) {
	began := time.Now().UTC()
	now := func() time.Time { return began }
	lane := &attempt{agent: &agent{Agent: Agent{Now: now}}, reporter: newReporter(nil, "", slog.New(slog.DiscardHandler), now)}
	s := &shift{attempt: lane, slots: make([]slot, 1)}
	s.seat(0, 0, func() {})
	marksAfter := func(saved protocol.Snapshot) (safeAt []time.Time) {
		s.markSaved(0, saved)
		report, _ := s.reporter.current()
		for _, mark := range report.Snapshots {
			safeAt = append(safeAt, mark.WrittenAt)
		}
		return safeAt
	}
	later, results := began.Add(time.Hour), protocol.Snapshot{Amends: "restored", WrittenAt: began.Add(-time.Hour)}
	assert.Empty(t, marksAfter(protocol.Snapshot{NoProgress: true, WrittenAt: later}))
	assert.Equal(t, []time.Time{began}, marksAfter(results))
	assert.Equal(t, []time.Time{began}, marksAfter(results))
	assert.Equal(t, []time.Time{later, began}, marksAfter(protocol.Snapshot{WrittenAt: later}))
}
