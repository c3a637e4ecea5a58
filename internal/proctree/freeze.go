//go:build unix

package proctree

import (
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// freezePatience bounds the wait for a process that is deep in a system call, such as a long fsync.
	// It has its signal by then, so it stops when that call returns.
	freezePatience = 2 * time.Second
	freezePoll     = 100 * time.Microsecond
)

// Freeze stops every process, and returns once they stand still. They go on when every Freeze has been thawed.
//
// Parents are stopped before their children and woken after them. So no parent ever finds a child stopped, which
// a shell with job control would take for the end of its command.
func (t *Tree) Freeze() (thaw func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A child that we are starting shares our memory until it runs its program, and to stop it then would stop us.
	waited.Lock()
	defer waited.Unlock()

	t.freezes++
	deadline := time.Now().Add(freezePatience)
	seen := map[int]bool{}
	// Until a process stands still it may start another, so look again until nothing is new.
	for all := processes(nil); ; all = processes(all) {
		found := false
		for _, generation := range t.generations(all) {
			generation = slices.DeleteFunc(generation, func(p process) bool { return seen[p.pid] })
			for _, p := range generation {
				seen[p.pid], found = true, true
			}
			t.stop(generation, deadline)
		}
		if !found || time.Now().After(deadline) {
			return sync.OnceFunc(t.thaw)
		}
	}
}

// stop leaves alone what is stopped already: if the job did that, it is not for us to wake.
func (t *Tree) stop(generation []process, deadline time.Time) {
	var stopping []process
	for _, p := range generation {
		if !isSuspended(p.pid) && p.send(syscall.SIGSTOP) {
			stopping = append(stopping, p)
		}
	}
	t.frozen = append(t.frozen, stopping...)
	for _, p := range stopping {
		for !isStill(p.pid) && time.Now().Before(deadline) {
			time.Sleep(freezePoll)
		}
	}
}

func (t *Tree) thaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freezes--
	if t.freezes > 0 {
		return
	}
	for _, p := range slices.Backward(t.frozen) {
		p.send(syscall.SIGCONT)
	}
	t.frozen = nil
}
