package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/usage"
)

const (
	// A command that ends before its firstSample costs no call at all.
	firstSample    = time.Second
	sampleInterval = 5 * time.Second
	// leastIdleSamples is how many samples a short idle is judged by, down to one a second.
	leastIdleSamples = 4
	// storeInterval lies between two writes of the figures.
	storeInterval = protocol.HeartbeatInterval
	// lastWordLimit bounds the last write of the figures, as the VM bills meanwhile.
	lastWordLimit = 3 * time.Second
	// blindSamples is how many may fail on end before the job's owner is told.
	blindSamples = 3
)

// gpuWatch samples an attempt's own devices while its command runs. It is used by one goroutine at a time.
type gpuWatch struct {
	*attempt
	devices  []usage.Device
	recorder *usage.Recorder
	// faults is the VM's count of errors as it was last seen.
	faults map[usage.Fault]int
	// toldBlind means that the job's owner knows of the present spell without readings.
	toldBlind bool

	storedAt   time.Time
	generation store.Generation
	// storedIdle means that the last write said that the limit is reached.
	storedIdle bool
	// peers holds the count of each node's samples when it was first seen idle.
	peers map[int]int
}

// watchGPUs returns stop, ended also by the job's idle, and a function that ends the watch.
func (t *attempt) watchGPUs(ctx, stop context.Context) (_ context.Context, finish func()) {
	devices := usage.DevicesOf(t.assignment.GPUs, t.assignment.Devices, t.slot)
	if t.Gauges == nil || len(devices) == 0 {
		return stop, func() {}
	}
	w := &gpuWatch{attempt: t, devices: devices, recorder: usage.NewRecorder(devices, time.Now()), faults: t.Gauges.Faults(), peers: map[int]int{}}
	stop, halt := context.WithCancelCause(stop)
	var sampling sync.WaitGroup
	sampling.Go(func() { halt(w.sample(stop)) })
	return stop, func() {
		halt(nil)
		sampling.Wait()
		// An error that killed the command is logged after the last sample.
		if w.noteFaults(); !w.recorder.Empty() {
			t.lastWords.Go(func() { w.finish(ctx) })
		}
	}
}

// sample returns when ctx ends, or the job has been idle for too long.
func (w *gpuWatch) sample(ctx context.Context) error {
	interval := sampleInterval
	if w.job.Idle > 0 {
		interval = intervalFor(time.Duration(w.job.Idle))
	}
	for pause := firstSample; gax.Sleep(ctx, pause) == nil; pause = interval {
		// Another task's sample will do, if it is newer than this one's last.
		sample := w.Gauges.Sample(ctx, time.Now().Add(-pause*3/4), w.assignment.Devices.Profile != "")
		if ctx.Err() != nil {
			break
		}
		w.recorder.Add(sample)
		w.noteFaults()
		w.exporter.add(w.devices, sample)
		// The samples before may have lacked a figure without any problem to tell of.
		if w.toldBlind = w.toldBlind && w.recorder.Blind() > 0; !w.toldBlind && w.recorder.Blind() >= blindSamples && sample.Problem != "" {
			w.toldBlind = true
			w.reporter.warn("its GPUs could not be read for a time, which never counts as idle: " + sample.Problem)
		}
		idle := w.job.Idle > 0 && w.recorder.Idle() >= time.Duration(w.job.Idle)
		if idle && w.assignment.Rank == 0 && w.othersAreIdle(ctx) {
			return &ending{kind: protocol.EndIdle, message: fmt.Sprintf("its GPUs did nothing for %s", w.job.Idle)}
		}
		if !idle {
			clear(w.peers)
		}
		if idle || w.storedIdle || time.Since(w.storedAt) >= storeInterval {
			w.storedIdle = idle
			w.store(ctx)
		}
	}
	return context.Cause(ctx)
}

// intervalFor is the time between two samples, for a job that may be idle so long.
func intervalFor(limit time.Duration) time.Duration {
	return min(sampleInterval, max(limit/leastIdleSamples, firstSample))
}

// othersAreIdle lets the first node speak for a group, in which a node may rightly wait for another.
// What a node has stored counts only once it has been seen to renew it, so that no clocks are compared.
func (w *gpuWatch) othersAreIdle(ctx context.Context) bool {
	renewed := true
	for rank := 1; rank < w.job.Nodes; rank++ {
		peer, _, err := store.ReadJSON[protocol.Usage](ctx, w.bucket, protocol.UsageName(w.job.ID, w.order.Attempt, rank))
		if err != nil || peer.IdleSeconds < time.Duration(w.job.Idle).Seconds() {
			clear(w.peers)
			return false
		}
		if _, seen := w.peers[rank]; !seen {
			w.peers[rank] = peer.Samples
		}
		renewed = renewed && peer.Samples > w.peers[rank]
	}
	return renewed
}

func (w *gpuWatch) noteFaults() {
	before := w.faults
	w.faults = w.Gauges.Faults()
	for _, fault := range usage.SortedFaults(w.faults) {
		if count := w.faults[fault] - before[fault]; count > 0 && w.recorder.AddFault(fault, count) {
			w.reporter.warn(usage.XidWarning(fault))
		}
	}
}

func (w *gpuWatch) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastWordLimit)
	defer cancel()
	var exporting sync.WaitGroup
	exporting.Go(func() { w.exporter.flushFaults(ctx) })
	// Storage takes one write a second for a name, and lets most bursts pass.
	if !w.store(ctx) && gax.Sleep(ctx, time.Second) == nil {
		w.store(ctx)
	}
	exporting.Wait()
}

// store goes by generation match, or a write that timed out could land over the last. The next says it all again.
func (w *gpuWatch) store(ctx context.Context) (stored bool) {
	ctx, cancel := context.WithTimeout(ctx, sampleInterval)
	defer cancel()
	name := protocol.UsageName(w.job.ID, w.order.Attempt, w.assignment.Rank)
	document := w.recorder.Usage(w.job.ID, w.order.Attempt, w.assignment.Rank)
	generation, err := store.WriteJSON(ctx, w.bucket, name, document, w.generation)
	if errors.Is(err, store.ErrConflict) {
		var object store.Object
		if object, err = w.bucket.Stat(ctx, name); store.Ignore(err, store.ErrNotFound) == nil {
			generation, err = store.WriteJSON(ctx, w.bucket, name, document, object.Generation)
		}
	}
	if w.storedAt = time.Now(); err == nil {
		w.generation = generation
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		w.reporter.log.Warn("the GPUs' figures were not stored", "error", err)
	}
	return err == nil
}
