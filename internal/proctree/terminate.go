//go:build unix

package proctree

import (
	"context"
	"syscall"
	"time"
)

// Terminate sends SIGTERM to every process, once, and waits until all are gone or ctx ends.
// It calls beforeSignal first, while they are frozen.
func (t *Tree) Terminate(ctx context.Context, beforeSignal func()) {
	thaw := t.Freeze()
	if all := t.list(); len(all) > 0 {
		beforeSignal()
		for _, p := range all {
			p.send(syscall.SIGTERM)
		}
	}
	thaw()
	for ctx.Err() == nil && len(t.list()) > 0 {
		time.Sleep(pollInterval)
	}
}
