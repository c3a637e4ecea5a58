//go:build unix

package proctree

import (
	"context"
	"maps"
	"math"
	"slices"
	"syscall"
	"time"
)

// watchInterval is short enough to pause a launcher before it finds that a worker has failed.
const watchInterval = 5 * time.Millisecond

// Terminate gives every process SIGTERM, once, in the order of order.go, and waits until all are gone or ctx ends.
// It calls beforeSignal before each wave of signals, while the job is frozen. Kill must follow, as some may be left paused.
func (t *Tree) Terminate(ctx context.Context, beforeSignal func()) {
	s := &stopping{Tree: t, began: time.Now(), grace: math.MaxInt64, known: map[int]*member{}, relays: map[*member]relay{}}
	if deadline, ok := ctx.Deadline(); ok {
		s.grace = time.Until(deadline)
	}
	defer s.closeRelays()
	s.wave(beforeSignal)
	for len(s.members) > 0 && ctx.Err() == nil {
		time.Sleep(watchInterval)
		s.look()
		s.pauseChosen()
		if slices.ContainsFunc(s.members, (*member).awaitsSignal) {
			s.wave(beforeSignal)
		} else {
			s.resumeOthers()
		}
	}
}

func (m *member) awaitsSignal() bool { return m.due && !m.sent }

// stopping is a call of Terminate.
type stopping struct {
	*Tree
	began time.Time
	grace time.Duration

	all table
	// members are the living ones, parents first. known has the same by their numbers.
	members []*member
	known   map[int]*member
	// relays has an entry for each member that is paused.
	relays map[*member]relay
}

// wave signals what is due. The job is frozen meanwhile, so nothing sees another die before it has its own signal.
func (s *stopping) wave(beforeSignal func()) {
	defer s.Freeze()()
	s.look()
	s.pauseChosen()
	if slices.ContainsFunc(s.members, (*member).awaitsSignal) {
		beforeSignal()
	}
	for _, m := range s.members {
		if m.awaitsSignal() {
			m.sent = true
			m.send(syscall.SIGTERM)
			s.resume(m.process) // Also one that the job had stopped, or it could not save.
		}
	}
	s.resumeOthers()
}

func (s *stopping) pauseChosen() {
	for _, m := range s.members {
		if _, isPaused := s.relays[m]; m.paused && !isPaused {
			s.pause(m.process)
			s.relays[m] = startRelay(m, s.output)
		}
	}
}

func (s *stopping) resumeOthers() {
	for _, m := range slices.Backward(s.members) {
		if relay, isPaused := s.relays[m]; isPaused && !m.paused {
			relay.stop()
			delete(s.relays, m)
			s.resume(m.process)
		}
	}
}

func (s *stopping) closeRelays() {
	for _, relay := range s.relays {
		relay.stop()
	}
}

// look brings the members up to date, and decides about them.
func (s *stopping) look() {
	first := s.all == nil
	maps.DeleteFunc(s.all, func(pid int, _ process) bool { return s.known[pid] != nil })
	s.all = processes(s.all)
	s.noteEndings()

	before := s.known
	s.members, s.known = nil, map[int]*member{}
	for _, generation := range s.generations(s.all) {
		slices.SortFunc(generation, byAge)
		for _, p := range generation {
			m := before[p.pid]
			if m == nil || m.born != p.born {
				m = s.meet(p, first)
			}
			s.refresh(m, p)
		}
	}
	moment{members: s.members, elapsed: time.Since(s.began), grace: s.grace}.decide()
}

// noteEndings tells each member what has become of its children since the last look.
func (s *stopping) noteEndings() {
	for _, m := range s.members {
		m.workerEnding = false
		for _, child := range m.children {
			now, listed := s.all[child.pid]
			switch {
			case !child.due:
			case !listed || now.zombie && now.failed:
				m.workerFailed = true
			case now.ending && !now.zombie:
				m.workerEnding = true
			}
		}
	}
}

func (s *stopping) meet(p process, first bool) *member {
	s.met.Store(p.pid, p.born)
	m, parent := &member{traits: traitsOf(p.pid)}, s.known[p.parent]
	if first {
		// Each command has a session of its own.
		m.stray = parent == nil && m.session != p.pid
	} else {
		m.excused = parent == nil || parent.sent || parent.excused
	}
	return m
}

func (s *stopping) refresh(m *member, p process) {
	hadChildren := len(m.children) > 0
	m.process, m.up, m.children = p, s.known[p.parent], nil
	if m.up != nil {
		m.up.children = append(m.up.children, m)
	}
	if m.paused && !m.due {
		m.termPending = hasTermPending(m.pid)
	}
	if m.due && hadChildren {
		m.waitsFor = awaitedChild(m.pid)
	}
	s.members, s.known[m.pid] = append(s.members, m), m
}
