//go:build unix

package proctree

import (
	"slices"
	"time"
)

// member is a process of a job that is being stopped.
type member struct {
	process
	traits
	// up is nil for one whose parent is not the job's. The children are oldest first.
	up       *member
	children []*member

	// What was seen of it.

	// stray means that it had left its parent before the stop began, as a daemon does.
	stray bool
	// excused means that it was started after its parent's signal, so presumably in order to save.
	excused bool
	// termPending means that something in the job sent it SIGTERM while it was paused.
	termPending bool
	// waitsFor is the child that it is blocked on, anyChild, or zero.
	waitsFor int
	// workerFailed means that one of its children has ended badly. workerEnding means that one may be about to.
	workerFailed, workerEnding bool

	// What was decided about it. Times count from the beginning of the stop.

	// due means that it is to have SIGTERM, and sent that it has had it.
	due, sent bool
	dueAt     time.Duration
	// paused means that it is to stand still for now.
	paused bool
	// released means that it no longer waits for its parent, which had the signal first.
	released bool
	// forwards means that it has passed its signal on. listened means that the time for seeing so is over.
	forwards, listened bool
	// readsUntil is up to when it may be busy with what a saver wrote to its pipe.
	readsUntil time.Duration
}

// anyChild is for waitsFor.
const anyChild = -1

// family returns a member and all below it, parents first.
func (m *member) family() []*member {
	all := []*member{m}
	for _, child := range m.children {
		all = append(all, child.family()...)
	}
	return all
}

func (m *member) isBelow(other *member) bool {
	return m.up != nil && (m.up == other || m.up.isBelow(other))
}

func (m *member) isLauncher() bool {
	if !m.handlesTerm() || m.isShell() {
		return false
	}
	if slices.Contains(launchers, m.program()) {
		return true
	}
	// A worker that has set its title seems to have no variables, while its children show them.
	isWorker := m.hasAny(launcherVariables) || m.up != nil && m.up.isLauncher()
	return !isWorker && slices.ContainsFunc(m.children, func(child *member) bool { return child.hasAny(launcherVariables) })
}

// startsRanks reports whether its children are ranks, and it is none: Lightning's first rank starts the others.
func (m *member) startsRanks() bool {
	return !m.isShell() && !m.hasAny(rankVariables) && slices.ContainsFunc(m.children, func(child *member) bool {
		return child.hasAny(rankVariables) && child.program() != m.program() && child.released
	})
}

// isSaver reports whether it may save on SIGTERM.
func (m *member) isSaver() bool {
	return m.handlesTerm() && !m.isLoaderWorker() && !m.isWrapper() && !m.isLauncher()
}

func (m *member) holdsSaver() bool { return m.isSaver() || m.hasSaverBelow() }

func (m *member) hasSaverBelow() bool { return slices.ContainsFunc(m.children, (*member).holdsSaver) }

func (m *member) holdsForegroundSaver() bool {
	return slices.ContainsFunc(m.family(), func(m *member) bool { return m.isSaver() && !m.inBackground() })
}

// awaits reports whether it is blocked until a child ends.
func (m *member) awaits(child *member) bool { return m.waitsFor == child.pid || m.waitsFor == anyChild }

// mayPause reports whether it is safe to leave it stopped while the rest goes on. If a process group has a stopped
// member when it loses its tie to its session, the kernel ends it with SIGHUP; and a shell that gave a command
// a group of its own takes a stop for the command's end.
func (m *member) mayPause() bool {
	first := m
	for first.up != nil && first.up.group == m.group {
		first = first.up
	}
	return m.group == m.session || first.up == nil || !first.due && !first.up.due
}
