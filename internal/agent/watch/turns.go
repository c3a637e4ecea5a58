package watch

import (
	"fmt"
	"slices"
	"time"
)

// A job that saves several files in turn does so in the same order each time. So once it has written model.pt and then
// optimizer.pt, a model.pt that is newer than optimizer.pt shows a save that is under way, however long the pause.

// followTime is how soon after one file another must come to be waited for, unless the two could be parts of one checkpoint.
const followTime = time.Minute

// turn is a file, or a series of files or saves, that a job writes again and again.
type turn struct {
	// newest is its latest file or directory, and save the one that this is in, if any.
	newest *node
	save   *save
	// place orders the turns. At first it is when each came into being.
	place time.Time
	// written is when it was last finished, and before the time before.
	written, before time.Time
	// member tells one save of a series from the next.
	member string
	// followers came after it the last time. The unsteady have once failed to.
	followers map[*turn]following
	unsteady  map[*turn]bool
}

// following is how one turn comes after another: after what gap, and how many times in a row it has.
type following struct {
	gap   time.Duration
	times int
}

// turns holds those of the series, by their kind. A file's own is in its history.
type turns struct {
	series map[string]*turn
	// present holds those that the last look found.
	present []*turn
}

// of returns the turn in which a file is written.
func (t *turns) of(n *node) *turn {
	kind := n.kind
	switch {
	case n.save != nil:
		kind = n.save.top.kind
	case n.rewrites > 0 || n.kind == n.path || n.isShard && n.inCheckpoints() || n.isAppended():
		return &n.turn
	}
	if t.series == nil {
		t.series = map[string]*turn{}
	}
	if t.series[kind] == nil {
		t.series[kind] = &turn{}
	}
	return t.series[kind]
}

// follow brings the turns up to date with a look, and learns their order.
func (t *turns) follow(s *survey) {
	type state struct {
		newest  *node
		save    *save
		written time.Time
		member  string
	}
	states, present := map[*turn]state{}, []*turn{}
	for _, n := range s.nodes {
		if n.IsDir() || n.isTemporary && n.save == nil || s.isLeftOut(n) {
			continue
		}
		own, now := t.of(n), state{newest: n, written: n.written}
		if n.save != nil {
			now = state{n.save.top, n.save, n.save.written, n.save.key()}
		}
		if own != &n.turn && n.save == nil {
			// It may turn out to be written again, and only to have a number in its path. Its turn then goes on from here.
			n.turn.place, n.turn.written = n.written, n.written
		}
		if own.place.IsZero() || (own.written.IsZero() && n.born.Before(own.place)) {
			own.place = n.born
		}
		was, found := states[own]
		if !found {
			present = append(present, own)
		}
		if !found || now.written.After(was.written) || (now.written.Equal(was.written) && now.newest.step > was.newest.step) {
			states[own] = now
		}
	}
	var again []*turn
	for _, own := range present {
		now := states[own]
		// A numbered save that gains a file has not come again.
		isAgain := now.written.After(own.written) && (now.member != own.member || !now.newest.hasNumber || now.save == nil)
		if isAgain {
			own.before = own.written
		}
		if s.atStart {
			own.place = now.written // The last save before the snapshot shows the order.
		}
		own.newest, own.save, own.member, own.written = now.newest, now.save, now.member, latest(own.written, now.written)
		if isAgain && !own.before.IsZero() && own.mayLead() {
			again = append(again, own)
		}
	}
	t.present = present
	slices.SortStableFunc(again, func(a, b *turn) int { return a.written.Compare(b.written) })
	for _, leader := range again {
		for _, other := range present {
			if other != leader {
				leader.learn(other)
			}
		}
	}
}

func (t *turn) isState() bool {
	return t.newest.inCheckpoints() && (t.save != nil || (t.newest.role == roleState && !t.newest.isAppended())) && !t.newest.isSpare
}

// isFixed reports whether it is one file that is written whole each time, so that an old version can pass for a new one.
func (t *turn) isFixed() bool {
	return t.save == nil && t == &t.newest.turn && t.newest.role != roleLog && !t.newest.isAppended() && !named(bestName)(t.newest) && !named(mediaName)(t.newest)
}

// mayLead is false for a commit, with which the job itself has named the moment.
func (t *turn) mayLead() bool {
	return (t.isState() || t.isFixed()) && (t.save == nil || t.save.rank != rankCommitted)
}

func (t *turn) hasTensors() bool {
	return isTensors(t.newest) || (t.save != nil && t.save.rank >= rankTensors)
}

// learn is for a turn that has just come again. It decides whether another follows it.
func (t *turn) learn(other *turn) {
	was, followed := t.followers[other]
	if t.followers == nil {
		t.followers, t.unsteady = map[*turn]following{}, map[*turn]bool{}
	}
	if other.written.Before(t.before) {
		t.unsteady[other] = t.unsteady[other] || followed
		delete(t.followers, other)
		return
	}
	if t.unsteady[other] || other.place.Before(t.place) || other.written.Equal(t.written) {
		return
	}
	// gap led from this turn to the other, and rest from there to this one again.
	gap, rest := other.written.Sub(t.before), t.written.Sub(other.written)
	if other.written.After(t.written) {
		gap, rest = other.written.Sub(t.written), followTime
	}
	// What comes just before this turn begins a save, and does not end the one before. A counter that the job made at
	// its start is the older file, and yet is written last.
	isCounter := !t.hasTensors() && t.save == nil && t.newest.text && t.newest.Size() <= maxPointer && other.hasTensors() && rest < gap
	isJustBefore := 4*rest < gap && (rest <= settleTime || (gap > followTime && !other.newest.cameWithRestore))
	// The first time, a job may make its files in any order.
	cameTwice := !other.before.Before(t.before) && other.written.Before(t.written)
	if !followed && (isCounter || isJustBefore || cameTwice) {
		other.place = t.place.Add(-rest)
		return
	}
	if other.place.Equal(t.place) {
		other.place = other.place.Add(time.Nanosecond)
	}
	if now := (following{gap, was.times + 1}); gap <= followTime || t.needs(other, now) {
		t.followers[other] = now
	}
}

// needs reports whether the two may be parts of one checkpoint, so that one without the other would be torn.
// Of a file whose name or place says otherwise, that takes seeing it twice.
func (t *turn) needs(other *turn, f following) bool {
	isProved := t.newest.isFile() && isLightning(t.newest) || (t.save != nil && t.save.proof != nil && !named(partName)(t.newest))
	return !isProved && !other.isCopyOf(t) && ((t.isState() && other.isState()) || (f.times > 1 && (other.isState() || other.isFixed())))
}

// isCopyOf reports whether a series holds numbered copies of a save that has a fixed name. Few jobs make one of every save.
func (t *turn) isCopyOf(fixed *turn) bool {
	if t.save == nil || !t.newest.hasNumber || (fixed.save != nil && fixed.newest.hasNumber) || !t.hasTensors() || !fixed.hasTensors() {
		return false
	}
	size, fixedSize := totalSize(t.save.files), totalSize(filter(flatten(fixed.newest), (*node).isFile))
	return isAsLarge(size, fixedSize) && isAsLarge(fixedSize, size) && !named(partName)(t.newest) && !named(partName)(fixed.newest)
}

// patience is how long a follower is waited for. No wait is for ever: the last save of a job's training may be of less than the others.
func (t *turn) patience(other *turn, f following) time.Duration {
	switch {
	case t.needs(other, f):
		return max(leadPatience, 3*f.gap)
	case !t.isState():
		return 0
	case named(mediaName)(other.newest):
		return 0
	case other.newest.isSpare || other.isCopyOf(t) || other.newest.role == roleSettings:
		return 2*f.gap + time.Second // Few saves write one.
	default:
		return 2*f.gap + quietTime
	}
}

// awaited says which file has yet to follow one that has been written, if any.
func (t *turns) awaited(s *survey) error {
	for _, leader := range filter(t.present, func(t *turn) bool { return len(t.followers) > 0 }) {
		for _, other := range t.present {
			f, follows := leader.followers[other]
			if !follows || other.place.Before(leader.place) || !other.written.Before(leader.written) || !s.isUnsavedTurn(leader) {
				continue
			}
			// A save on a signal may be of less than usual. But an old file under a fixed name would pass for a part of it.
			onSignal := s.stage == stopped && slices.ContainsFunc(flatten(leader.newest), isLate)
			if onSignal && (other.save != nil || !leader.needs(other, f)) {
				continue
			}
			if !s.isStill(leader.written, leader.patience(other, f)) {
				return fmt.Errorf("%s has been written, and %s, which came after it the last time, has not", leader.newest, other.newest)
			}
		}
	}
	return nil
}

func (s *survey) isUnsavedTurn(t *turn) bool {
	return slices.ContainsFunc(flatten(t.newest), func(n *node) bool { return !n.IsDir() && s.isUnsaved(n) })
}

// leadingTo returns the turns that run ahead of a checkpoint's saves, such as a history that gains a row at each step.
// A job that resumes from the checkpoint does that work again, so a snapshot with more of it would be no better.
func (t *turns) leadingTo(v *save, savedBefore time.Time) map[*turn]bool {
	files := filter(v.files, func(n *node) bool { return !n.isAppended() && n.role == roleState })
	if files == nil {
		files = v.files
	}
	anchor := t.of(slices.MaxFunc(files, func(a, b *node) int { return a.written.Compare(b.written) }))
	if anchor.newest == nil || (v.rank == rankLoose && (anchor.before.IsZero() || anchor.newest.isAppended())) {
		return nil
	}
	own := map[*turn]bool{}
	for _, file := range files {
		own[t.of(file)] = true
	}
	leading, halfway := map[*turn]bool{}, savedBefore.Add(anchor.written.Sub(savedBefore)/2)
	for _, other := range t.present {
		_, follows := anchor.followers[other]
		if !own[other] && !follows && !other.place.After(anchor.place) && !other.written.Before(halfway) && !other.isState() {
			leading[other] = true
		}
	}
	return leading
}
