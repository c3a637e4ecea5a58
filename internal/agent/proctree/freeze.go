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
		if !isSuspended(p.pid) && !announcesThaw(p.pid) && p.send(syscall.SIGSTOP) {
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

// announcesThaw finds mpirun, which would pass each SIGCONT on and say so in the log. It writes none of the job's state.
func announcesThaw(pid int) bool {
	return slices.Contains(launchers, traits{arguments: argumentsOf(pid)}.program()) && traitsOf(pid).caught.has(syscall.SIGCONT)
}

func (t *Tree) thaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freezes--
	if t.freezes > 0 {
		return
	}
	slices.SortStableFunc(t.frozen, byAge)
	for _, p := range slices.Backward(t.frozen) {
		if !t.paused[p.pid] {
			p.send(syscall.SIGCONT)
		}
	}
	t.frozen = nil
}

// pause stops one process until resume, whatever is frozen and thawed meanwhile.
func (t *Tree) pause(p process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused[p.pid] = true
	p.send(syscall.SIGSTOP)
}

// resume wakes one process: now or, during a freeze, with the rest.
func (t *Tree) resume(p process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.paused, p.pid)
	if t.freezes == 0 {
		p.send(syscall.SIGCONT)
	} else if !slices.ContainsFunc(t.frozen, func(other process) bool { return other.pid == p.pid }) {
		t.frozen = append(t.frozen, p)
	}
}
