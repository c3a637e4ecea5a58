package gpu

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/monitoring"
	"mayfly.dev/mayfly/internal/core/usage"
)

type writtenPoints chan []monitoring.Point

func (w writtenPoints) Write(_ context.Context, _ string, points []monitoring.Point) error {
	w <- points
	return nil
}

func startedExporter(t *testing.T) (e *Exporter, written writtenPoints, dir string) {
	g, dir := scriptedSampler(t, "exit 1")
	written = make(writtenPoints, 10)
	return StartExporter(t.Context(), written, g, "job", slog.New(slog.DiscardHandler)), written, dir
}

func TestMonitoringGetsEachMinutesMeanAndNoFigureThatIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, written, _ := startedExporter(t)
		add := func(r usage.Reading) {
			e.add([]usage.Device{whole(0), whole(1)}, usage.Sample{At: time.Now(), Readings: map[usage.Device]usage.Reading{whole(0): r}})
		}
		began := time.Now()
		add(usage.Reading{BusyPercent: new(0.0)})
		assert.Equal(t, []monitoring.Point{{Metric: monitoring.Utilization, GPU: "0"}}, <-written)
		add(usage.Reading{BusyPercent: new(10.0), MemoryMiB: new(2048.0)})
		add(usage.Reading{})
		add(usage.Reading{BusyPercent: new(50.0), MemoryMiB: new(1024.0)})
		assert.ElementsMatch(t, []monitoring.Point{{Metric: monitoring.Utilization, GPU: "0", Value: 30}, {Metric: monitoring.MemoryUsed, GPU: "0", Value: 2}}, <-written)
		assert.Equal(t, exportInterval, time.Since(began))

		time.Sleep(10 * exportInterval)
		assert.Empty(t, written, "between two commands nothing is sampled, and nothing sent")
	})
}

func TestSlicesDoNotMultiplyTheirGPUsPower(t *testing.T) {
	e := &Exporter{sampler: NewSampler(Driver{}, ""), sampled: make(chan struct{})}
	slice := usage.Reading{MemoryMiB: new(1024.0), Watts: new(200.0), Vacant: true}
	sample := usage.Sample{Readings: map[usage.Device]usage.Reading{whole(0): {Watts: new(200.0)}, {Slice: 0}: slice, {Slice: 1}: slice}}
	e.add([]usage.Device{{Slice: 0}}, sample)
	e.add([]usage.Device{{Slice: 1}}, sample)
	assert.ElementsMatch(t, []monitoring.Point{
		{Metric: monitoring.Power, GPU: "0", Value: 200},
		{Metric: monitoring.MemoryUsed, GPU: "0/0", Value: 1},
		{Metric: monitoring.MemoryUsed, GPU: "0/1", Value: 1},
	}, e.take(false))
}

func TestAnErrorThatEndsTheCommandIsSentAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, written, dir := startedExporter(t)
		e.flushFaults(t.Context())
		require.Empty(t, written)
		appendTo(t, dir, "kmsg", "4,1,1,-;NVRM: Xid (PCI:0000:04:00): 48, An uncorrectable double bit error\n")
		e.flushFaults(t.Context())
		require.Len(t, written, 1)
		assert.Equal(t, []monitoring.Point{{Metric: monitoring.XidErrors, GPU: "unknown", Value: 1}}, <-written)
	})
}
