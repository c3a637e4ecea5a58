package usage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
)

const step = 5 * time.Second

// run feeds a recorder, a sample to a step.
type run struct {
	*Recorder
	now time.Time
}

func newRun(gpus int) *run {
	start := time.Date(2026, 12, 1, 10, 0, 0, 0, time.UTC)
	return &run{NewRecorder(DevicesOf(gpus, protocol.Devices{}, 0), start), start}
}

// show has a reading for each GPU, in order. Those past the last do not answer.
func (r *run) show(d time.Duration, readings ...Reading) *run {
	for range d / step {
		r.now = r.now.Add(step)
		sample := Sample{At: r.now, Readings: map[Device]Reading{}}
		for i, reading := range readings {
			sample.Readings[Device{i, Whole}] = reading
		}
		r.Add(sample)
	}
	return r
}

func (r *run) figures() protocol.Usage { return r.Usage("job", 1, 0) }

func using(percent, gb float64) Reading {
	return Reading{Name: "H100", BusyPercent: &percent, MemoryMiB: new(gb * 1024), TotalMiB: new(81920.0), Watts: new(100 + percent), Celsius: new(30 + percent/2)}
}

func TestIdleCountsFromTheFirstIdleSample(t *testing.T) {
	r := newRun(1)
	r.now = r.now.Add(50 * time.Second)
	assert.Zero(t, r.show(step, using(0, 14)).Idle(), "the time before it was not seen")
	assert.Equal(t, time.Hour, r.show(time.Hour, using(0, 14)).Idle())
	assert.InDelta(t, 3600, r.figures().IdleSeconds, 0)
}

func TestAnySignOfWorkAndAnyDoubtStartsTheIdleTimeAgain(t *testing.T) {
	idle := using(0, 14)
	for name, readings := range map[string][]Reading{
		"one GPU works a little":   {idle, using(1, 14)},
		"memory is being filled":   {idle, using(0, 15)},
		"the use cannot be read":   {idle, {MemoryMiB: idle.MemoryMiB, Watts: idle.Watts}},
		"one GPU does not answer":  {idle},
		"nvidia-smi gives nothing": {},
	} {
		r := newRun(2).show(time.Hour, idle, idle)
		require.Positive(t, r.Idle())
		assert.Zero(t, r.show(step, readings...).Idle(), name)
		assert.Less(t, r.show(time.Minute, idle, idle).Idle(), time.Minute, name)
	}
}

func TestReadingsThatStayMissingAreNeverIdle(t *testing.T) {
	r := newRun(1).show(24 * time.Hour)
	assert.Zero(t, r.Idle())
	assert.Equal(t, r.figures().Samples, r.Blind())
	gpu := r.figures().GPUs[0]
	gpu.Points = nil
	assert.Equal(t, protocol.GPUUsage{}, gpu, "no figure is zero")
	assert.Zero(t, r.show(step, using(0, 0)).Blind())
}

func TestAPauseInTheSamplingIsNotIdle(t *testing.T) {
	r := newRun(1).show(time.Minute, using(0, 14))
	r.now = r.now.Add(time.Hour)
	assert.Zero(t, r.show(step, using(0, 14)).Idle())
}

func TestFiguresLeaveOutWhatWasNotRead(t *testing.T) {
	gpu := newRun(1).show(time.Minute, using(80, 30)).show(time.Minute).show(3*time.Minute, using(40, 10)).figures().GPUs[0]
	gpu.Points = nil
	assert.Equal(t, protocol.GPUUsage{
		Name: "H100", Readings: 48, BusyPercent: new(50.0), PeakMemoryGB: new(30.0), TotalMemoryGB: new(80.0), Watts: new(150.0), PeakCelsius: new(70.0),
	}, gpu)
}

func TestALongRunKeepsItsPeakInABoundedHistory(t *testing.T) {
	r := newRun(1).show(24*time.Hour, using(20, 10)).show(step, using(20, 79)).show(24*time.Hour-step, using(60, 10))
	gpu := r.figures().GPUs[0]
	assert.InDelta(t, 40, *gpu.BusyPercent, 0.01)
	assert.Equal(t, new(79.0), gpu.PeakMemoryGB)
	require.LessOrEqual(t, len(gpu.Points), protocol.MaxUsagePoints)
	require.Greater(t, len(gpu.Points), protocol.MaxUsagePoints/2)
	last := gpu.Points[len(gpu.Points)-1]
	assert.Equal(t, []float64{20, 60}, []float64{*gpu.Points[0].BusyPercent, *last.BusyPercent})
	assert.Equal(t, r.now, last.At)
}

func TestATaskHasOnlyItsOwnDevicesAndTheirErrors(t *testing.T) {
	assert.Empty(t, DevicesOf(0, protocol.Devices{}, 0))
	assert.Equal(t, []Device{{1, 2}}, DevicesOf(2, protocol.Devices{Slots: 14, Each: 1, Profile: "1g.10gb"}, 9))
	devices := DevicesOf(8, protocol.Devices{Slots: 4, Each: 2}, 1)
	require.Equal(t, []Device{{2, Whole}, {3, Whole}}, devices)

	r := NewRecorder(devices, time.Time{})
	assert.False(t, r.AddFault(Fault{0, 48}, 1))
	assert.True(t, r.Empty())
	assert.True(t, r.AddFault(Fault{3, 31}, 2))
	assert.False(t, r.AddFault(Fault{3, 31}, 1), "its owner has been told")
	assert.True(t, r.AddFault(Fault{UnknownGPU, 79}, 1))
	assert.Equal(t, []protocol.Xid{{Code: 79, Count: 1}, {Code: 31, Count: 3, GPU: new(3)}}, r.Usage("job", 1, 0).Xids)
}
