package gpu

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/monitoring"
	"mayfly.dev/mayfly/internal/core/usage"
)

// exportInterval lies between two points of a series. Monitoring bills by the point.
const exportInterval = time.Minute

// Metrics is Cloud Monitoring.
type Metrics interface {
	Write(ctx context.Context, jobID string, points []monitoring.Point) error
}

// Exporter sends a VM's samples to Monitoring, beside the job and never in its way. It is the VM's and not a task's,
// so that the series neither multiply with an array's tasks nor get two points too close together.
type Exporter struct {
	metrics Metrics
	sampler Sampler
	jobID   string
	log     *slog.Logger
	// sampled is closed by the first sample.
	sampled chan struct{}

	mu     sync.Mutex
	spans  map[usage.Device]usage.Span
	faults int
	sentAt time.Time
}

// StartExporter exports until ctx ends. Without metrics or a sampler it returns nil, which takes samples and drops them.
func StartExporter(ctx context.Context, metrics Metrics, sampler Sampler, jobID string, log *slog.Logger) *Exporter {
	if metrics == nil || sampler == nil {
		return nil
	}
	e := &Exporter{metrics: metrics, sampler: sampler, jobID: jobID, log: log, sampled: make(chan struct{})}
	go e.run(ctx)
	return e
}

func (e *Exporter) run(ctx context.Context) {
	select {
	case <-e.sampled:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		e.flush(ctx, false)
		_ = gax.Sleep(ctx, exportInterval)
	}
}

func (e *Exporter) add(devices []usage.Device, sample usage.Sample) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spans == nil {
		e.spans = map[usage.Device]usage.Span{}
		close(e.sampled)
	}
	for _, device := range devices {
		if device.Slice != usage.Whole {
			// Power and temperature are the GPU's, and would else be summed once for each slice.
			whole := usage.Device{GPU: device.GPU, Slice: usage.Whole}
			e.spans[whole] = e.spans[whole].With(sample.At, sample.Readings[whole])
			memory := usage.Reading{MemoryMiB: sample.Readings[device].MemoryMiB}
			e.spans[device] = e.spans[device].With(sample.At, memory)
		} else {
			e.spans[device] = e.spans[device].With(sample.At, sample.Readings[device])
		}
	}
}

// flushFaults is for the end of a command. The VM may be gone before the next flush,
// and with it the error that ended the job.
func (e *Exporter) flushFaults(ctx context.Context) {
	if e != nil {
		e.flush(ctx, true)
	}
}

func (e *Exporter) flush(ctx context.Context, onlyForFaults bool) {
	ctx, cancel := context.WithTimeout(ctx, exportInterval/2)
	defer cancel()
	if points := e.take(onlyForFaults); len(points) > 0 {
		if err := e.metrics.Write(ctx, e.jobID, points); err != nil {
			e.log.Warn("the GPUs' figures did not reach Monitoring", "error", err)
		}
	}
}

// take returns what has gathered since the last write, unless that was too lately for Monitoring.
func (e *Exporter) take(onlyForFaults bool) (points []monitoring.Point) {
	e.mu.Lock()
	defer e.mu.Unlock()
	byGPU, faults := map[int]float64{}, 0
	for fault, count := range e.sampler.Faults() {
		byGPU[fault.GPU], faults = byGPU[fault.GPU]+float64(count), faults+count
	}
	if time.Since(e.sentAt) < monitoring.LeastInterval || (onlyForFaults && faults == e.faults) {
		return nil
	}
	for device, span := range e.spans {
		points = append(points, monitoring.Points(device.String(), span.Point())...)
	}
	for gpu, count := range byGPU {
		label := strconv.Itoa(gpu)
		if gpu == usage.UnknownGPU {
			label = "unknown"
		}
		points = append(points, monitoring.Point{Metric: monitoring.XidErrors, GPU: label, Value: count})
	}
	clear(e.spans)
	e.faults, e.sentAt = faults, time.Now()
	return points
}
