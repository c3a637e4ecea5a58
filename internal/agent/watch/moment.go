package watch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

const (
	// settleTime is how long after its last write a save is taken, for a file that follows at once. A commit needs
	// only the clock to move on, so that a later write shows.
	settleTime       = 300 * time.Millisecond
	commitSettleTime = 40 * time.Millisecond
	// quietTime is how long files must hold still where nothing else says that they are finished.
	quietTime = 10 * time.Second
	// A job whose files never hold still for settleTime, or for quietTime, is saved after these all the same.
	settlePatience, quietPatience = 2 * time.Second, 30 * time.Second
	// leadPatience is the least time for which work that runs ahead of the checkpoint makes no snapshot.
	leadPatience = 10 * time.Minute
	// clockSlack is how far a file's time may be from when it was really written.
	clockSlack = time.Second
)

// baseline is what the last snapshot held.
type baseline struct {
	versions map[string]uint64
	// path, rank and written are those of its checkpoint, which consists of files. proved is for one that was restored.
	path    string
	rank    rank
	written time.Time
	files   []string
	proved  bool
	// leading holds the turns that run ahead of the checkpoint. They make no snapshot until a moment.
	leading      map[*turn]bool
	leadingUntil time.Time
}

// baseline describes a snapshot of this moment.
func (s *survey) baseline() baseline {
	b := baseline{versions: map[string]uint64{}, proved: s.saved.proved}
	for _, n := range s.kept() {
		b.versions[n.path], n.savedRewrites = n.version, n.rewrites
	}
	v := s.checkpoint
	if v == nil {
		return b
	}
	b.path, b.rank, b.written = v.top.path, v.rank, v.written
	for _, file := range v.files {
		if s.defines(v, file) && !s.isLeftOut(file) && !file.isTemporary {
			b.files = append(b.files, file.path)
		}
	}
	switch before := latest(s.saved.written, s.startedAt); {
	case s.atStart:
		b.leading, b.leadingUntil = s.turns.leadingTo(v, v.written.Add(-2*followTime)), s.now.Add(leadPatience)
	case v.written.Equal(s.saved.written):
		b.leading, b.leadingUntil = s.saved.leading, s.saved.leadingUntil
	default:
		b.leading, b.leadingUntil = s.turns.leadingTo(v, before), s.now.Add(max(leadPatience, 3*v.written.Sub(before)))
	}
	return b
}

func (s *survey) isUnsaved(n *node) bool {
	version, found := s.saved.versions[n.path]
	return !found || version != n.version
}

// judgeMoment says what is new, and what speaks against a snapshot now.
func (s *survey) judgeMoment() {
	news := s.findNews()
	s.view.Unfinished = s.findUnfinished()
	err := s.findTear()
	if err == nil && s.stage <= signalled {
		err = s.findRestlessness(news)
	}
	if err != nil && (s.view.News != snapshot.NoNews || s.Grouped) {
		s.view.Obstacle = err.Error()
	}
	s.view.Doubted = len(s.own) > 0
	if !s.view.Doubted && (s.stage == stopped || s.stage == signalled) {
		s.view.Doubted = slices.ContainsFunc(news, func(n *node) bool {
			vouched := s.checkpoint != nil && s.checkpoint.verified && (!n.written.After(s.checkpoint.written) || pointsTo(n, s.checkpoint))
			return n.isFile() && !vouched && n.isDoubted()
		})
	}
}

// findNews returns what has changed since the last snapshot and calls for another.
func (s *survey) findNews() (news []*node) {
	leading := s.saved.leading
	if leading != nil && s.isStill(s.saved.leadingUntil, 0) {
		leading = nil
	}
	known := 0
	for _, n := range s.kept() {
		if _, found := s.saved.versions[n.path]; found {
			known++
		}
		switch {
		case !s.isUnsaved(n) || n.parent == nil:
		case s.stage == succeeded && !n.inCheckpoints():
			// The artifacts have it, and no job starts from another's output.
		case n.IsDir() && len(n.children) > 0:
		case n.IsDir() || !leading[s.turns.of(n)] || s.stage == succeeded || (s.stage == stopped && n.late && n.role != roleLog):
			news = append(news, n)
		}
	}
	if len(news) > 0 || (known < len(s.saved.versions) && s.hasLostState()) {
		s.view.News = snapshot.NewFiles
	}
	if v := s.checkpoint; v != nil && v.rank > rankLoose && (v.rank > rankSeries || v.top.IsDir()) {
		own := setOf(v.files)
		if slices.ContainsFunc(news, func(n *node) bool { return own[n] && s.defines(v, n) }) {
			s.view.News = snapshot.NewCheckpoint
		}
	}
	return news
}

// hasLostState reports whether the job has removed files other than old checkpoints, whose going makes no snapshot.
func (s *survey) hasLostState() bool {
	for name := range s.saved.versions {
		if h := s.histories[name]; h != nil && h.seenIn == nil && !h.inSeries && h.role == roleState && !h.isTemporary {
			return true
		}
	}
	return false
}

// findUnfinished says why the newest of what the job has written is no checkpoint.
func (s *survey) findUnfinished() string {
	var since time.Time
	if s.checkpoint != nil {
		since = s.checkpoint.written
	}
	for _, v := range slices.Backward(s.saves) {
		if !v.isFinished() && v.top.inCheckpoints() && v.rank > rankNone && !v.written.Before(since) && (s.checkpoint == nil || v.rank >= s.checkpoint.rank) {
			s.view.Unsavable = slices.ContainsFunc(v.files, func(n *node) bool { return n.unsavable != nil && v.needs(n) })
			return fmt.Sprintf("%s is unfinished, as %v", v.top, v.unfinished)
		}
	}
	for _, file := range s.files {
		if file.unfinished != nil && file.inCheckpoints() && isState(file) && (s.checkpoint == nil || (isTensors(file) && s.checkpoint.rank <= rankTensors && file.written.After(since))) {
			return file.unfinished.Error()
		}
	}
	if s.Commits && s.checkpoint == nil && slices.ContainsFunc(s.files, func(n *node) bool { return n.inCheckpoints() && isState(n) && !n.restored }) {
		return errNoCommit.Error()
	}
	return ""
}

var errNoCommit = errors.New("the job speaks of " + snapshot.CommitFile + ", and no directory has one")

// findTear says why a snapshot of this moment would be worse than the last.
func (s *survey) findTear() error {
	v := s.checkpoint
	switch {
	case s.blurred:
		return snapshot.ErrMoved
	case s.Commits && v == nil && s.asked == nil:
		return errNoCommit
	case s.stage == succeeded:
		return s.findLostCheckpoint()
	}
	for _, file := range s.files {
		if err := s.findTearAt(file); err != nil {
			return err
		}
	}
	for _, left := range s.saves {
		if left.isFinished() || left.series == "" || left.rank == rankNone {
			continue
		}
		if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.save == nil && !n.IsDir() && s.isUnsaved(n) && pointsTo(n, left) }); i >= 0 {
			return fmt.Errorf("%s names %s, which is unfinished, as %w", s.nodes[i], left.top, left.unfinished)
		}
	}
	if err := s.findLostCheckpoint(); err != nil {
		return err
	}
	return s.turns.awaited(s)
}

// findTearAt is for an unfinished file that a snapshot cannot do without.
func (s *survey) findTearAt(file *node) error {
	v := s.checkpoint
	if file.unfinished == nil || file.isTemporary || (file.save != nil && !file.wasWhole) {
		return nil
	}
	// One that the job broke off before its last checkpoint, and has let be since, it can do without.
	isGivenUp := v != nil && file.writer == noWriter && v.written.Sub(file.changedAt) > quietTime
	if file.wasWhole && !isGivenUp {
		return fmt.Errorf("%w, and a snapshot now would have no version of it", file.unfinished)
	}
	// Saves may count on it. That shows soon, as does its end if it is a result.
	if file.saves > 0 && file.save == nil && !s.Commits && !isTensors(file) && !s.isStill(file.changedAt, quietTime) {
		return file.unfinished
	}
	isBeside := v != nil && v.series == "" && v.rank < rankFramework && file.inCheckpoints() && isState(file) && !file.isSpare && !isNextResult(file)
	switch {
	case !isBeside || !slices.ContainsFunc(v.files, s.isUnsaved):
		return nil
	case isTensors(file) && (s.stage > signalled || file.writer != noWriter) && file.written.After(v.written) && v.rank == rankTensors:
		return file.unfinished // It may be the optimizer that goes with the model.
	case s.stage <= signalled && !s.isStill(file.born, quietTime):
		return file.unfinished
	default:
		return nil
	}
}

// findLostCheckpoint catches the moments when the job has removed or spoiled its last checkpoint, and has not finished the next.
func (s *survey) findLostCheckpoint() error {
	v, was := s.checkpoint, s.saved
	if was.path == "" || s.asked != nil {
		return nil
	}
	lost := errors.New("its last checkpoint has gone or is being written again, and no newer one is finished")
	switch isWriting := s.view.Unfinished != ""; {
	case s.stage == succeeded && !isWriting && v != nil:
		return nil
	case v == nil || (v.written.Before(was.written) && v.rank > rankLoose):
		// It is still there, and a copy of the same step is preferred; or the job has cleared up and gone on.
		if v != nil && !isWriting && (s.isKept(was.files) || s.isStill(s.lastLoss(), quietTime)) {
			return nil
		}
		return lost
	case v.rank < was.rank && (isWriting || !s.isStill(s.lastLoss(), quietTime)):
		return lost
	case v.top.path == was.path && !s.isKept(was.files) && (s.stage > signalled || !s.isStill(s.lastLoss(), quietTime)):
		return errors.New("a file of its last checkpoint has gone, and may be about to be replaced")
	default:
		return nil
	}
}

// lastLoss is when a file of the last checkpoint last went.
func (s *survey) lastLoss() (last time.Time) {
	for _, name := range s.saved.files {
		if h := s.histories[name]; h != nil && h.seenIn == nil {
			last = latest(last, h.goneAt)
		}
	}
	return last
}

func (s *survey) isKept(paths []string) bool {
	return all(paths, func(name string) bool { return s.histories[name] != nil && s.histories[name].seenIn != nil })
}

// findRestlessness says why a running job may be about to write more that belongs with its news.
func (s *survey) findRestlessness(news []*node) error {
	if s.readySince.IsZero() || s.view.News != s.readyFor {
		s.readySince, s.readyFor = s.now, s.view.News
	}
	v := s.checkpoint
	written := filter(news, func(n *node) bool { return n.writer == noWriter && !n.isAppended() && n.role != roleLog })
	settle := settleTime
	if v != nil && v.rank == rankCommitted && s.view.News == snapshot.NewCheckpoint {
		written, settle = v.files, commitSettleTime
	}
	if !s.isStill(lastChanged(written), settle) && !s.isStill(s.readySince, settlePatience) {
		return errors.New("its files are still changing")
	}
	if s.isStill(s.readySince, quietPatience) {
		return nil
	}
	if s.view.News == snapshot.NewFiles {
		for _, left := range s.saves {
			if !left.isFinished() && left.top.inCheckpoints() && left.rank >= rankTensors && !s.isStill(lastChanged(left.nodes()), quietTime) {
				return left.unfinished // The snapshot of that save will have this news too.
			}
		}
	}
	if v == nil {
		return nil
	}
	if v.proof != nil && v.rank == rankFramework && s.isUnlikeTheLast(v) && !s.isStill(lastChanged(v.files), quietTime) {
		return fmt.Errorf("%s lacks a file that the job wrote the time before", v.top)
	}
	unproved := filter(v.files, func(n *node) bool {
		isFirst := n.rewrites == 0 && !isNextResult(n) && !n.isAppended() && n.writer == noWriter
		return v.rank == rankLoose && isFirst && isState(n) && !n.renamed && s.isUnsaved(n)
	})
	if !s.isStill(lastChanged(unproved), quietTime) {
		return fmt.Errorf("its layout is unknown, and it has not held still for %s", quietTime)
	}
	return nil
}

// isUnlikeTheLast reports whether a save that its layout proves may yet get a file that the script adds, or a slow rank's.
func (s *survey) isUnlikeTheLast(v *save) bool {
	if v.top.path == s.saved.path {
		return !v.written.Equal(s.saved.written) && slices.ContainsFunc(v.files, func(n *node) bool { return isState(n) && !s.isUnsaved(n) })
	}
	before := filter(s.lately[v.series], func(r *record) bool { return r.key != v.key() })
	return len(before) > 0 && !censusOf(v.files).covers(before[len(before)-1].census)
}
