package agent

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestALaneReportsOnlyWhatIsNew(t *testing.T) {
	began := time.Now().UTC()
	now := func() time.Time { return began }
	lane := &attempt{agent: &agent{Agent: Agent{Now: now}}, reporter: newReporter(nil, "", slog.New(slog.DiscardHandler), now)}
	l := &laneRun{attempt: lane, slots: make([]slot, 1), firstProgress: make(chan struct{})}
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

func TestALaneReportsItsFirstProgressAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := &fixture.Memory{}
		lane := &attempt{agent: &agent{Agent: Agent{Now: time.Now}}, reporter: newReporter(bucket, "report", slog.New(slog.DiscardHandler), time.Now)}
		l := &laneRun{attempt: lane, slots: make([]slot, 1), firstProgress: make(chan struct{})}
		go l.keepSendingProgress(t.Context())
		storedAfter := func(d time.Duration) int {
			time.Sleep(d)
			report, _, err := store.ReadJSON[protocol.Report](t.Context(), bucket, "report")
			require.NoError(t, err)
			return len(report.Progress)
		}
		l.noteProgress(0, time.Now(), 0)
		assert.Equal(t, 1, storedAfter(time.Second))
		l.noteProgress(0, time.Now(), 0)
		assert.Equal(t, 1, storedAfter(time.Second))
		assert.Equal(t, 2, storedAfter(progressInterval))
	})
}
