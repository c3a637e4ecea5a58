//go:build unix

package proctree

import (
	"slices"
	"time"
)

// The order in which a job hears SIGTERM. A saver is a process that handles the signal; all else dies of it.
//
//   - Savers hear first, once. What they have started, and what reads their output, hears when they are gone.
//   - What only waits above a saver, such as a shell, is paused until then, so that it neither goes on nor dies.
//   - A launcher runs on unsignalled, and is paused once it has a reason to kill its workers.
//   - A saver may turn out to be deaf. So a saver that waits for another hears at half time, and everything at the end.

const (
	// listenTime is how long a saver's children are paused, to see whether it passes the signal on.
	listenTime = time.Second
	// readTime is given to a pipe's reader for what is left in the pipe.
	readTime = time.Second
	// lastCall is how long before the kill everything hears.
	lastCall = time.Second
)

// moment is one look at a job that is being stopped.
type moment struct {
	// members are in order, parents first.
	members        []*member
	elapsed, grace time.Duration
}

func (o moment) pastHalf() bool { return o.elapsed >= o.grace/2 }

// decide marks the members that are due for the signal, and those that are to stand still. It makes no calls.
func (o moment) decide() {
	for _, m := range o.members {
		m.paused = false
	}
	if o.elapsed >= o.grace-min(lastCall, o.grace/20) {
		for _, m := range o.members {
			m.due = m.due || !m.excused
		}
		return
	}
	// First all are asked, so that no stray waits for another that has only just been signalled.
	waiting := func(m *member) bool { return m.up != nil || o.strayWaits(m) }
	for _, m := range slices.DeleteFunc(slices.Clone(o.members), waiting) {
		m.stray = false
		o.visit(m)
	}
}

// strayWaits keeps a daemon for as long as the command may need it.
func (o moment) strayWaits(m *member) bool {
	if !m.stray {
		return false
	}
	if !m.holdsSaver() {
		return slices.ContainsFunc(o.members, (*member).isSaver)
	}
	return !o.pastHalf() && slices.ContainsFunc(o.members, func(other *member) bool {
		top := other
		for top.up != nil {
			top = top.up
		}
		return !top.stray && other.isSaver() && !other.isShell()
	})
}

// visit decides about a member that no longer waits for its parent.
func (o moment) visit(m *member) {
	if m.excused || !m.due && o.readerWaits(m) {
		return
	}
	switch {
	case !m.due && m.isLauncher() && m.hasSaverBelow():
		m.paused = (m.workerFailed || m.workerEnding || m.termPending) && m.mayPause()
		o.visitSavers(m)
	case !m.due && onlyWaits(m) && m.mayPause():
		m.paused = true
		o.visitSavers(m)
	default:
		if !m.due {
			m.due, m.dueAt = true, o.elapsed
		}
		o.visitAfterSignal(m)
	}
}

// onlyWaits reports whether a member has nothing to do until the savers below it are gone.
func onlyWaits(m *member) bool {
	switch {
	case m.ignoresTerm():
		return false
	case m.isShell() && m.handlesTerm():
		// Its trap would not run before then anyway. But it would during a wait for the background.
		return slices.ContainsFunc(m.children, (*member).holdsForegroundSaver)
	default:
		return (!m.handlesTerm() || m.isWrapper()) && m.hasSaverBelow()
	}
}

// visitSavers leaves the other children of a wrapper or a launcher for later. A shell's need not belong together.
func (o moment) visitSavers(m *member) {
	for _, child := range m.children {
		if child.holdsSaver() || m.isShell() && !o.servesSibling(child) {
			o.visit(child)
		}
	}
}

// visitAfterSignal decides about the children of a member that has the signal.
func (o moment) visitAfterSignal(m *member) {
	if m.forwards && m.startsRanks() && m.hasSaverBelow() && m.mayPause() {
		// It is a launcher after all, and may be counting down to a kill.
		m.paused = true
		o.visitSavers(m)
		return
	}
	listening := o.elapsed-m.dueAt < min(listenTime, o.grace/5)
	for _, child := range m.children {
		if child.holdsSaver() {
			child.released = child.released || o.releasesSaver(m, child, listening)
		} else {
			child.released = child.released || o.releasesHelper(m, child)
		}
		if child.released || child.due {
			o.visit(child)
		}
	}
	m.listened = !listening
}

// releasesSaver reports whether a child that may save is to hear, now that its parent has. While it is paused,
// the parent's signal can be seen waiting, and merges with ours into one.
func (o moment) releasesSaver(m, child *member, listening bool) bool {
	family := child.family()
	canListen := !slices.ContainsFunc(family, func(m *member) bool { return !m.mayPause() })
	switch {
	case child.excused:
		return false
	case !m.handlesTerm() || slices.ContainsFunc(family, func(m *member) bool { return m.due }):
		return true
	case slices.ContainsFunc(family, func(m *member) bool { return m.termPending }):
		m.forwards = true
		return true
	case listening && canListen:
		for _, member := range family {
			member.paused = true
		}
		return false
	case m.isShell() || o.pastHalf():
		return true
	default:
		// It has told nobody, and is blocked on a saver: it is not the one that saves.
		return canListen && !m.listened && slices.ContainsFunc(m.children, func(other *member) bool {
			return m.awaits(other) && other.holdsSaver() && !other.excused
		})
	}
}

// releasesHelper reports whether a child that cannot save is to hear, now that its parent has.
func (o moment) releasesHelper(m, child *member) bool {
	switch {
	case m.isShell():
		return !o.servesSibling(child)
	case m.isSaver():
		return o.pastHalf() && m.waitsFor == child.pid
	case m.ignoresTerm():
		return m.awaits(child)
	default:
		return !m.hasSaverBelow()
	}
}

// servesSibling reports whether a shell's child was started for a saver that came after it: as its server, or to feed its pipe.
func (o moment) servesSibling(m *member) bool {
	siblings := m.up.children
	return slices.ContainsFunc(siblings[slices.Index(siblings, m)+1:], func(later *member) bool {
		if later.input != 0 && later.input != m.up.input {
			// The saver may be blocked on that pipe, and notice its signal only at the pipe's end.
			return later.holdsSaver() && !o.pastHalf()
		}
		return later.holdsForegroundSaver()
	})
}

// readerWaits keeps the far end of a pipe open, or the saver would die of its next print.
func (o moment) readerWaits(m *member) bool {
	if m.holdsSaver() {
		return !o.pastHalf() && o.isFedBy(m, (*member).isSaver, nil)
	}
	outlivesSignal := func(writer *member) bool { return writer.isSaver() || writer.ignoresTerm() || writer.excused }
	if o.isFedBy(m, outlivesSignal, nil) {
		m.readsUntil = o.elapsed + readTime
	}
	return o.elapsed < m.readsUntil
}

// isFedBy reports whether some kind of member writes to m's stdin, directly or through others.
func (o moment) isFedBy(m *member, kind func(*member) bool, passed []*member) bool {
	if m.input == 0 || slices.Contains(passed, m) {
		return false
	}
	return slices.ContainsFunc(o.members, func(writer *member) bool {
		// Between a program and its child, the tree decides.
		related := writer == m || writer.isBelow(m) || m.isBelow(writer) && !writer.isShell() && m.holdsSaver()
		return slices.Contains(writer.outputs, m.input) && !related && (kind(writer) || o.isFedBy(writer, kind, append(passed, m)))
	})
}
