package watch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

// rememberedSaves is how many of a series are kept in mind, whether or not they are still on the disk.
const rememberedSaves = 4

// census counts a save's files by their kind.
type census map[string]int

// censusOf passes over logs and temporary files, which come and go, and over what other nodes write.
func censusOf(nodes []*node) census {
	c := census{}
	for _, n := range nodes {
		if n.isFile() && n.role != roleLog && n.Name() != snapshot.CommitFile && !n.isBorrowed() && (!n.isTemporary || strings.HasPrefix(n.Name(), ".")) {
			c[n.shape]++
		}
	}
	return c
}

func (c census) covers(other census) bool {
	for kind, count := range other {
		if c[kind] < count {
			return false
		}
	}
	return true
}

func (c census) overlaps(other census) bool {
	for kind := range other {
		if c[kind] > 0 {
			return true
		}
	}
	return false
}

// record is a save as it was when it was last found finished.
type record struct {
	key, layout string
	census      census
	written     time.Time
	// files stands for their versions.
	files    uint64
	proved   bool
	verified bool
	lacks    *lack
	// superseded means that a later one of its series has been finished.
	superseded bool
}

// is reports whether a save is the one recorded, and not another that has been written over it.
func (r *record) is(v *save) bool {
	return r != nil && r.written.Equal(v.written) && r.proved == (v.proof != nil)
}

// keepAsNewest sees that the checkpoint which was restored stays the newest of its series, whatever the files' times say.
func (s *survey) keepAsNewest() {
	for _, v := range s.saves {
		if r := s.finished[v.key()]; r != nil && s.checkpoint != nil && v.series == s.checkpoint.series && compareSaves(v, s.checkpoint) > 0 {
			r.written, r.superseded = s.checkpoint.written.Add(-time.Nanosecond), true
		}
	}
}

func isLate(n *node) bool { return n.late }

func versionOf(files []*node) (version uint64) {
	for _, file := range files {
		version += file.version
	}
	return version
}

func compareSaves(a, b *save) int {
	// A coarse clock makes ties, in which step-10 follows step-9.
	return cmp.Or(a.written.Compare(b.written), cmp.Compare(a.top.step, b.top.step), cmp.Compare(a.top.path, b.top.path))
}

// judgeSaves goes from the oldest to the newest, as each is measured by those before it.
func (s *survey) judgeSaves() {
	for _, v := range s.saves {
		// Notes that are added to an old save do not make it the newest.
		was := s.finished[v.key()]
		if was != nil && was.superseded && !slices.ContainsFunc(v.files, func(n *node) bool { return n.rewrites > 0 && isTensors(n) }) && v.evidence == nil {
			v.written = was.written
		}
	}
	slices.SortFunc(s.saves, compareSaves)
	newest := map[string]*save{}
	for _, v := range s.saves {
		if v.series == "" {
			continue
		}
		newest[v.series] = v
		for _, n := range v.nodes() {
			n.save, n.inSeries = v, true
		}
	}
	for _, v := range s.saves {
		was := s.finished[v.key()]
		isOpen := slices.ContainsFunc(v.files, func(n *node) bool { return n.unfinished != nil })
		if was != nil && was.files == versionOf(v.files) && was.layout == v.layout && !isOpen && s.stage != succeeded {
			v.verified, v.lacks = was.verified, was.lacks
			continue
		}
		v.unfinished = s.judgeSave(v, was, v.series != "" && newest[v.series] != v)
		if v.isFinished() {
			s.noteFinished(v, was)
		}
	}
}

// nodes is all that goes if a save is left out.
func (v *save) nodes() []*node {
	if v.top.IsDir() {
		return flatten(v.top)
	}
	return v.files
}

func (s *survey) noteFinished(v *save, was *record) {
	r := &record{key: v.key(), layout: v.layout, census: censusOf(v.files), written: v.written, files: versionOf(v.files), proved: v.proof != nil, verified: v.verified, lacks: v.lacks}
	if was.is(v) {
		r.census, r.superseded = was.census, was.superseded // What the job adds or takes away later is no part of a save.
	}
	s.finished[r.key] = r
	isNewest := !slices.ContainsFunc(s.lately[v.series], func(old *record) bool { return old.key != r.key && old.written.After(r.written) })
	if v.series != "" && v.rank > rankNone && isNewest && !r.superseded {
		others := slices.DeleteFunc(s.lately[v.series], func(old *record) bool { return old.key == r.key })
		for _, old := range others {
			old.superseded = v.top.IsDir()
		}
		s.lately[v.series] = append(others[max(len(others)-rememberedSaves+1, 0):], r)
	}
}

// judgeSave says why a save is not finished. It was, if there is a record, and it is followed if a later one has been begun.
func (s *survey) judgeSave(v *save, was *record, followed bool) error {
	if s.atStart {
		v.verified = true
		return nil
	}
	// What is finished in a folder of results stays, once the job has gone on to the next or has saved.
	isCountedOn := v.proof == nil && v.isDirectory() && !s.stateWritten.Before(v.top.born)
	if !v.top.inCheckpoints() && v.rank != rankCommitted && (followed || isCountedOn) {
		return nil
	}
	for _, file := range v.files {
		// A file that is added to a finished save is left out by itself.
		if file.unfinished != nil && (!was.is(v) || file.wasWhole) {
			return file.unfinished
		}
		if !was.is(v) && v.isDirectory() && file.role == roleState && cmp.Or(file.writer, file.interrupted) == writesThrough && !file.isWhole() {
			return fmt.Errorf("%s is open for writing", file)
		}
		if file.unsavable != nil && v.needs(file) {
			return file.unsavable
		}
	}
	if was != nil && !followed && s.stage != succeeded && v.isDirectory() && v.top.inCheckpoints() && !censusOf(v.files).covers(was.census) && !s.isCountedOnSince(v, s.lastLossIn(v)) {
		return errors.New("it is losing files")
	}
	for _, part := range v.inner {
		if err := s.prove(part); err != nil {
			return err
		}
	}
	switch {
	case v.proof != nil:
		v.verified = true
		return s.prove(v)
	case v.layout == layoutLightning || s.stage == succeeded:
		v.verified = true
		return nil
	case v.series == "":
		v.verified = s.isRepeated(v.files) && all(v.files, isProvedFile)
		return nil
	case !v.top.inCheckpoints():
		return nil // Results need not be alike.
	}
	return s.judgeNumbered(v, was.is(v) || followed)
}

func (v *save) needs(file *node) bool {
	return file.role == roleState && (v.rank == rankCommitted || file.unreadable != nil || isTensors(file))
}

func (s *survey) prove(v *save) error {
	err := v.proof()
	if lacks, ok := errors.AsType[*lack](err); ok && s.Grouped {
		v.lacks = lacks
		return nil
	}
	return err
}

// isProvedFile reports whether a closed file is known to be whole.
func isProvedFile(n *node) bool { return isTensors(n) || n.renamed }

// isRepeated reports whether the job has written these files before. Until it has, more may belong with them.
func (s *survey) isRepeated(files []*node) bool {
	return slices.ContainsFunc(files, func(n *node) bool {
		return n.isRepeated() || (n.rewrites == 1 && s.saved.proved)
	})
}

// judgeNumbered judges one of a series that no known framework wrote. It is settled if the job is known to have left it.
func (s *survey) judgeNumbered(v *save, settled bool) error {
	own := censusOf(v.files)
	before := filter(s.lately[v.series], func(r *record) bool {
		return r.key != v.key() && !r.written.After(v.written) && (v.top.IsDir() || r.census.overlaps(own))
	})
	// Not every save need have everything, so either of the last two will do as a measure.
	before = before[max(len(before)-2, 0):]
	isComplete := slices.ContainsFunc(before, func(r *record) bool { return own.covers(r.census) })
	isLeft := settled || s.isCountedOnSince(v, v.written)
	switch {
	case v.rank == rankNone && !isLeft && !s.isPrepared(v):
		return errors.New("it has been begun, and holds no state yet")
	case v.rank == rankNone:
	case len(before) > 0 && before[len(before)-1].proved && !isComplete && !settled:
		return errors.New("it lacks files that its framework wrote the time before")
	case v.top.IsDir() && v.top.renamed:
		v.verified = true
	case isComplete && v.top.IsDir():
		v.verified = !slices.ContainsFunc(v.files, (*node).isDoubted)
	case isComplete:
		v.verified = all(v.files, isProvedFile)
	case isLeft || (s.stage == stopped && slices.ContainsFunc(v.files, isLate)):
	case len(before) > 0:
		return errors.New("it has fewer files than the one before it")
	case s.stage > signalled || (!v.top.IsDir() && all(v.files, isProvedFile)):
	case !s.isStill(lastChanged(v.nodes()), quietTime):
		return fmt.Errorf("it is the first of its kind, and has not held still for %s", quietTime)
	}
	return nil
}

// isCountedOnSince reports whether the job has written anything since a moment that may count on a save. To leave
// the save out is to go back to before it was begun, which will not do with such a file in the snapshot.
func (s *survey) isCountedOnSince(v *save, since time.Time) bool {
	return slices.ContainsFunc(s.files, func(n *node) bool {
		if n.save == v || n.written.Before(since) || n.restored || n.unfinished != nil || n.isTemporary || !n.inCheckpoints() {
			return false
		}
		runsAhead := n.role == roleLog || s.saved.leading[s.turns.of(n)]
		if runsAhead || n.isAppended() {
			// Rows and logs go on while tensors are being saved.
			return v.rank < rankTensors && (!runsAhead || holdsName(n.tail, v.top.Name()))
		}
		return n.written.After(since) || pointsTo(n, v)
	})
}

// lastLossIn is when a file last went from a save, less the time that a look may take to see that.
func (s *survey) lastLossIn(v *save) (last time.Time) {
	for name, h := range s.histories {
		if h.seenIn == nil && strings.HasPrefix(name, v.top.path+"/") {
			last = latest(last, h.goneAt.Add(-clockSlack))
		}
	}
	return latest(last, v.written)
}

// isPrepared reports whether a directory without state was made ready for a later step, right after the save before it.
func (s *survey) isPrepared(v *save) bool {
	isJustBefore := func(n *node) bool {
		return isState(n) && n.inCheckpoints() && v.top.born.Sub(n.written).Abs() < settleTime
	}
	return slices.ContainsFunc(s.files, isJustBefore) && len(v.files) > 0 && all(v.files, func(n *node) bool { return n.writer == noWriter })
}

func lastChanged(nodes []*node) (last time.Time) {
	for _, n := range nodes {
		last = latest(last, n.changedAt)
	}
	return last
}
