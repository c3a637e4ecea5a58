package dashboard

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/client"
	"mayfly.dev/mayfly/internal/job"
	"mayfly.dev/mayfly/internal/protocol"
)

func TestTheTimelineShowsPreemptionsAndCheckpoints(t *testing.T) {
	p := trainingSite(t).open("jobs/train")
	assert.Equal(t, []string{"preempted", "running"}, p.texts("#attempts .state"))
	for class, count := range map[string]int{"starting": 2, "working": 2, "unsaved": 1, "checkpoint": 1, "preemption": 1} {
		assert.Len(t, p.all("#timeline-chart path."+class), count, class)
	}
	assert.Contains(t, p.text("#checkpoints"), "step-1")
}

func TestTheTimelineTellsOfAFallback(t *testing.T) {
	record := preemptedRecord("train")
	first, second := &record.Attempts[0].Report, &record.Attempts[1]
	first.Snapshots[0].Prefix, first.Snapshots[0].Unverified = "first", true
	first.Snapshots = append(first.Snapshots, protocol.Snapshot{Prefix: "settings", Layout: protocol.LayoutNone})
	second.Outcome, second.Report = job.OutcomeFailed, protocol.Report{Phase: protocol.PhaseRunning, Ending: protocol.EndFailed, RestoredFrom: first.Snapshots[0]}
	p := newSite(t, &fakeCloud{records: []job.Record{record}}).open("jobs/train")
	assert.Contains(t, p.text("#attempts .fallback"), "unverified checkpoint step-1")
	assert.Len(t, p.all("#checkpoints tbody tr"), 1, "settings are no checkpoint")
}

func TestALanesProgressIsNoCheckpoint(t *testing.T) {
	lane := preemptedRecord("sweep.lane0")
	lane.Lane = &protocol.Lane{}
	drawn, err := timelineOf(jobDetail{runners: []job.Record{lane}}, 800)
	require.NoError(t, err)
	assert.Len(t, drawn.Attempts, 2)
	assert.Empty(t, drawn.Checkpoints)
}

func usagePage(t *testing.T, points ...protocol.GPUPoint) page {
	return newSite(t, &fakeCloud{records: []job.Record{preemptedRecord("train")}, usage: client.Usage{Runs: []protocol.Usage{{
		Attempt: 2, Xids: []protocol.Xid{{Code: 79, Count: 1, GPU: new(0)}}, GPUs: []protocol.GPUUsage{{Name: "H100", BusyPercent: new(80.0), Points: points}},
	}}}}).open("jobs/train")
}

func TestAMissingReadingIsAGapAndNotAZero(t *testing.T) {
	var points []protocol.GPUPoint
	for i, busy := range []*float64{new(70.0), new(90.0), nil, new(80.0), new(80.0)} {
		points = append(points, protocol.GPUPoint{At: time.Now().Add(time.Duration(i) * time.Minute), BusyPercent: busy})
	}
	p := usagePage(t, points...)
	assert.Equal(t, []string{"Busy"}, p.texts("#usage figcaption"))
	assert.Len(t, p.all("#usage path.line"), 2)
	assert.Equal(t, []string{"80 %", "–", "–", "–"}, p.texts("#gpus td.number"))
	assert.Equal(t, "Attempt 2: GPU 0 logged Xid 79, 1 time.", p.text("#gpu-warnings"))
}

// A job can write its own figures.
func TestAbsurdReadingsDoNotTakeThePageDown(t *testing.T) {
	for _, value := range []float64{-1e300, 0, 1e-300, 1e30, math.MaxFloat64} {
		p := usagePage(t, protocol.GPUPoint{Watts: &value}, protocol.GPUPoint{At: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), Watts: &value})
		assert.Len(t, p.all("#attempts tbody tr"), 2, value)
	}
}
