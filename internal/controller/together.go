package controller

import (
	"context"
	"maps"
	"slices"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// newcomers are jobs that one event has let into the queue. If each entered the ledger by itself, the quickest
// would get the GPUs, whatever its priority. One that a dead handler leaves out is entered by the next sweep.
type newcomers struct {
	mu   sync.Mutex
	keys map[protocol.Key]bool
}

func (n *newcomers) add(key protocol.Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.keys[key] = true
}

// collecting returns a copy of the controller whose visits only note the new jobs that ask for a share.
func (c *Controller) collecting() *Controller {
	collector := *c
	collector.newcomers = &newcomers{keys: map[protocol.Key]bool{}}
	return &collector
}

// enterNewcomers enters them in one write of the ledger. The visits must be over.
func (c *Controller) enterNewcomers(ctx context.Context, n *newcomers) {
	if len(n.keys) == 0 {
		return
	}
	if _, err := c.serve(ctx, slices.Sorted(maps.Keys(n.keys)), nil, nil); err != nil {
		c.Log.Warn("the queue is left to the sweep", "error", err)
	}
}

// releaseTogether makes visits that may each let a job into the queue, and then enters all those jobs at once.
func (c *Controller) releaseTogether(ctx context.Context, visits func(*Controller) error) error {
	if c.newcomers != nil || c.serving {
		return visits(c) // The caller enters them, among others.
	}
	collector := c.collecting()
	err := visits(collector)
	c.enterNewcomers(ctx, collector.newcomers)
	return err
}

// ask has the ledger take in the job's request.
func (v *visit) ask(ctx context.Context) error {
	if v.newcomers != nil && v.record.Asking() && v.record.Gated() {
		v.newcomers.add(v.record.Key())
		return nil
	}
	if v.foundResumed && !v.serving {
		// This visit has overtaken the handler of the resume, so it lets in the other paused jobs with its own.
		v.foundResumed = false
		markers, err := store.Collect(v.Control.List(ctx, protocol.MarkerPrefix, ""))
		if err != nil {
			return err
		}
		return v.applyControlsToAll(ctx, markers, *v.controls)
	}
	return v.ring(ctx, v.record.Key())
}
