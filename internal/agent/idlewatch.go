package agent

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/core/usage"
)

// idleWatch looks at everything that a job could be doing, through setup and run. The heartbeat carries what it finds.
// It stops only a job without the idle key; one with a duration there is judged by its gpuWatch.
type idleWatch struct {
	*attempt
	box     Sandbox
	devices []usage.Device
	limit   time.Duration
	began   time.Time
	clock   usage.IdleClock
	// sampledAt is the time of the GPUs' last sample.
	sampledAt time.Time
	// peers holds how long each other node had run when it was first seen idle.
	peers map[int]spec.Duration
}

// watchIdle returns stop, ended also once the job has done nothing for too long, and a function that ends the watch.
func (t *attempt) watchIdle(stop context.Context, box Sandbox) (_ context.Context, finish func()) {
	if t.Counters == nil {
		return stop, func() {}
	}
	w := &idleWatch{
		attempt: t, box: box, devices: usage.DevicesOf(t.assignment.GPUs, t.assignment.Devices, t.slot),
		limit: cmp.Or(t.IdleLimit, spec.DefaultIdle), began: time.Now(), sampledAt: time.Now(), peers: map[int]spec.Duration{},
	}
	stop, halt := context.WithCancelCause(stop)
	var watching sync.WaitGroup
	watching.Go(func() { halt(w.watch(stop)) })
	return stop, func() {
		halt(nil)
		watching.Wait()
		t.reporter.setActivity(nil)
	}
}

// watch returns when ctx ends, or the job has been idle for too long.
func (w *idleWatch) watch(ctx context.Context) error {
	for pause := firstSample; gax.Sleep(ctx, pause) == nil; pause = intervalFor(w.limit) {
		look := w.look(ctx)
		w.clock.Add(look)
		idle := w.clock.Idle()
		w.reporter.setActivity(&protocol.Activity{
			Silent: since(cmp.Or(look.PrintedAt, w.began)), Printed: !look.PrintedAt.IsZero(),
			Idle: spec.Duration(idle.Round(time.Millisecond)), Unread: !look.Whole(),
		})
		if w.job.Idle != 0 || w.assignment.Rank != 0 || idle < w.limit {
			clear(w.peers)
		} else if w.othersAreIdle(ctx) {
			w.reporter.update(func(r *protocol.Report) { r.Idle = spec.Duration(w.limit) })
			return &ending{kind: protocol.EndIdle, message: fmt.Sprintf("it did nothing for %s", spec.Duration(w.limit))}
		}
	}
	return context.Cause(ctx)
}

func (w *idleWatch) look(ctx context.Context) usage.Look {
	look := usage.Look{GPUs: make([]usage.Reading, len(w.devices))}
	if len(w.devices) > 0 && w.Gauges != nil {
		// Any newer sample will do, so that the two watches share their calls.
		sample := w.Gauges.Sample(ctx, w.sampledAt.Add(time.Nanosecond), w.assignment.Devices.Profile != "")
		w.sampledAt = sample.At
		for i, device := range w.devices {
			look.GPUs[i] = sample.Readings[device]
		}
	}
	look.At, look.Work, look.PrintedAt = time.Now(), w.work(), w.workspace.PrintedAt()
	return look
}

// work is nil unless all of it could be read.
func (w *idleWatch) work() *usage.Work {
	own, ownKnown := w.box.Use()
	cpu, cpuKnown := w.Counters.CPU()
	network, networkKnown := w.Counters.NetworkBytes()
	if !ownKnown || !cpuKnown || !networkKnown {
		return nil
	}
	if w.assignment.Devices.Slots > 1 {
		cpu = 0 // The other tasks' work must not keep a hung one going.
	}
	return &usage.Work{CPU: own.CPU, DiskBytes: own.Bytes, VMCPU: cpu, NetworkBytes: network}
}

// othersAreIdle lets the first node speak for a group, in which a node may rightly wait for another.
// A node's heartbeat counts only once it has been seen to renew it, so that no clocks are compared.
func (w *idleWatch) othersAreIdle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, protocol.HeartbeatInterval)
	defer cancel()
	renewed := true
	for node := w.assignment.Node; node.Rank+1 < w.job.Nodes; {
		node.Rank++
		beat, _, err := store.ReadJSON[protocol.Heartbeat](ctx, w.bucket, node.HeartbeatName())
		if err != nil || beat.Attempt != w.order.Attempt || beat.Activity == nil || time.Duration(beat.Activity.Idle) < w.limit {
			clear(w.peers)
			return false
		}
		if _, seen := w.peers[node.Rank]; !seen {
			w.peers[node.Rank] = beat.Ran
		}
		renewed = renewed && beat.Ran > w.peers[node.Rank]
	}
	return renewed
}
