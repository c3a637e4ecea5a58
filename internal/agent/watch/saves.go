package watch

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"time"
)

const (
	layoutLightning = "lightning"
	layoutUnknown   = "unknown"
)

// rank says which of two kinds of save in one directory is the checkpoint. The model that a script exports
// beside Trainer's directories is newer than they are, and no place to resume from.
type rank int

const (
	rankNone      rank = iota // begun, with no state in it yet
	rankLoose                 // whatever is there
	rankSeries                // numbered, without tensors
	rankTensors               // with a file of tensors
	rankFramework             // a known layout
	rankCommitted
)

// save is a set of files that a job writes together, and may resume from.
type save struct {
	layout string
	rank   rank
	// top names it, and resume is what its framework loads. resume is nil if nothing is known to load it.
	top, resume *node
	files       []*node
	// evidence is the file that its framework writes last, if that is there.
	evidence *node
	written  time.Time
	// proof says why its layout's own evidence of a finished save is lacking. It is nil if the layout is unknown.
	proof func() error
	// series is shared by the saves that follow one another. It is empty for files under fixed names,
	// which cannot be left out, as that would lose the save before.
	series string
	// inner holds the saves of known layouts that are parts of it.
	inner []*save

	// The rest is the verdict.

	unfinished error
	verified   bool
	// lacks is set for one that only other nodes' files can finish.
	lacks *lack
}

// lack is a proof's complaint that files are missing which other nodes may have.
type lack struct {
	error
	// met reports whether files with these names would do.
	met func(names []string) bool
}

// key finds what earlier looks made of a save. A step's files can come in any order.
func (v *save) key() string {
	if v.top.IsDir() || v.series == "" {
		return v.top.path
	}
	return v.series + strconv.Itoa(v.top.step)
}

func (v *save) isFinished() bool { return v.unfinished == nil }

func (v *save) isDirectory() bool { return v.series != "" && v.top.IsDir() }

func seriesOf(dir *node) string { return path.Join(path.Dir(dir.path), dir.shape) }

func directorySave(dir *node) *save {
	v := &save{layout: layoutUnknown, top: dir, resume: dir, series: seriesOf(dir), files: filter(flatten(dir), (*node).isFile)}
	state := filter(v.files, isState)
	switch {
	case slices.ContainsFunc(state, isTensors):
		v.rank = rankTensors
	case state != nil:
		v.rank = rankSeries
	default:
		state = flatten(dir)
	}
	v.written = lastWritten(state)
	return v
}

// provedSave is dated by the file that its framework writes last, so that notes added to an old checkpoint do not make it the newest.
func provedSave(layout string, dir, evidence *node, proof func() error) *save {
	v := directorySave(dir)
	v.layout, v.rank, v.evidence, v.proof = layout, rankFramework, evidence, proof
	if evidence != nil {
		v.written = evidence.written
	}
	return v
}

// layouts each return nil for a directory that is not theirs. Those come first that can hold the others.
var layouts = []func(dir *node) *save{committed, trainer, accelerate, orbax, deepSpeed, distributed}

// savesAt finds the saves in a directory, at any depth.
func (s *survey) savesAt(dir *node) []*save {
	for _, layout := range layouts {
		v := layout(dir)
		if v == nil {
			continue
		}
		if v.rank == rankCommitted && !s.Commits {
			v.rank = rankSeries // It is another job's, and this one may save in a way of its own.
		}
		return []*save{v}
	}
	saves := fileSaves(dir)
	subdirectories := filter(dir.children, (*node).IsDir)
	numbered := numberedAmong(subdirectories)
	commits := filter(subdirectories, isCommitted)
	var plain []*node
	var series []*save
	for _, child := range subdirectories {
		inner := s.savesAt(child)
		if child.hasNumber && len(subdirectories) <= rememberedSaves {
			s.notePredecessor(child, subdirectories)
		}
		switch v := s.asOneSave(child, inner, numbered(child), commits); {
		case v != nil:
			series = append(series, v)
		case len(inner) > 0 && all(inner, func(v *save) bool { return v.series == "" }):
			plain = append(plain, child)
			fallthrough
		default:
			saves = append(saves, inner...)
		}
	}
	// A save under another name, such as one on a signal, is known by having what the numbered ones have.
	for _, child := range plain {
		v := directorySave(child)
		if len(series) > 0 && series[0].rank > rankNone && censusOf(v.files).covers(censusOf(series[0].files)) {
			saves = slices.DeleteFunc(saves, func(inner *save) bool { return isBelow(inner.top, child) })
			saves = append(saves, v)
		}
	}
	return append(saves, series...)
}

// notePredecessor is for a job that removes its last save before it begins the next, which leaves nothing on the disk to measure that by.
func (s *survey) notePredecessor(dir *node, siblings []*node) {
	series := seriesOf(dir)
	last := s.unjudged[series]
	if last != nil && last.key != dir.path && s.lately[series] == nil && !slices.ContainsFunc(siblings, func(n *node) bool { return n.path == last.key }) {
		s.lately[series] = []*record{last}
	}
	if v := directorySave(dir); v.rank > rankNone && (last == nil || last.key != dir.path || censusOf(v.files).covers(last.census)) {
		s.unjudged[series] = &record{key: dir.path, census: censusOf(v.files), written: v.written}
	}
}

func isBelow(n, dir *node) bool {
	for ; n != nil; n = n.parent {
		if n == dir {
			return true
		}
	}
	return false
}

// asOneSave returns nil for a directory that is not one save, but at most holds some.
func (s *survey) asOneSave(dir *node, inner []*save, numbered bool, commits []*node) *save {
	if s.Commits && dir.inCheckpoints() {
		if v := s.uncommitted(dir, commits); v != nil {
			return v
		}
	}
	if len(inner) == 1 && inner[0].top == dir && inner[0].proof != nil {
		return inner[0]
	}
	isAlike := func(n *node) bool { return n != dir && n.shape == dir.shape }
	switch {
	case !numbered && (!dir.hasNumber || s.lately[seriesOf(dir)] == nil):
		return nil
	case named(runName)(dir) && !dir.hasStep:
		return nil
	case !named(saveName)(dir) && s.lately[seriesOf(dir)] == nil && !slices.ContainsFunc(dir.parent.children, isAlike):
		return nil
	case slices.ContainsFunc(inner, func(v *save) bool { return standsAlone(v, dir) }):
		return nil
	}
	v := directorySave(dir)
	if v.rank == rankNone && slices.ContainsFunc(v.files, func(n *node) bool { return n.role == roleResult || n.role == roleLog }) {
		return nil
	}
	v.inner = filter(inner, func(v *save) bool { return v.proof != nil })
	return v
}

// standsAlone tells a checkpoint in a run's numbered directory from one part of a step's.
func standsAlone(v *save, dir *node) bool {
	switch {
	case v.layout == layoutTrainer || v.layout == layoutLightning || v.rank == rankCommitted:
		return true
	case v.series == "":
		// A step's files are written once, unless the job has come to that step again.
		return (!dir.hasStep || !named(saveName)(dir)) && slices.ContainsFunc(v.files, func(n *node) bool { return n.rewrites > 0 && n.role == roleState })
	default:
		return (v.top.hasStep || (v.top.shape == "#" && !dir.hasStep)) && v.top.step != dir.step
	}
}

// fileSaves finds the saves among the files that lie directly in a directory.
func fileSaves(dir *node) (saves []*save) {
	state := filter(dir.children, isState)
	numbered := numberedAmong(state)
	type step struct {
		number  int
		tensors bool
	}
	steps := map[step][]*node{}
	var fixed []*node
	for _, file := range state {
		switch {
		case isLightning(file):
			saves = append(saves, fileSave([]*node{file}, numbered(file)))
		case numbered(file) && !file.isTemporary && !file.isAppended():
			key := step{file.step, isTensors(file)}
			steps[key] = append(steps[key], file)
		case file.unfinished == nil && file.unsavable == nil:
			fixed = append(fixed, file)
		}
	}
	for _, files := range slices.SortedFunc(maps.Values(steps), func(a, b []*node) int { return a[0].step - b[0].step }) {
		saves = append(saves, fileSave(files, true))
	}
	return append(saves, fixedSaves(fixed)...)
}

// isLightning is for a .ckpt file, each of which is whole by itself.
func isLightning(n *node) bool {
	return path.Ext(n.Name()) == ".ckpt" && isTensors(n) && !named(partName)(n)
}

// fixedSaves finds those among files that are written again and again under the same names.
func fixedSaves(files []*node) (saves []*save) {
	isApart := func(n *node) bool { return n.isSpare || n.isTemporary }
	tensors := filter(files, isTensors)
	main := filter(tensors, not(isApart))
	// Files of one size are saves of different times, and others are parts of one.
	isOneSet := slices.ContainsFunc(main, func(n *node) bool {
		return named(partName)(n) || !isAsLarge(n.Size(), main[0].Size()) || !isAsLarge(main[0].Size(), n.Size())
	})
	beside := filter(files, func(n *node) bool { return !isTensors(n) && !isApart(n) && !n.isAppended() })
	if isOneSet {
		saves, tensors = append(saves, fileSave(slices.Concat(main, beside), false)), filter(tensors, isApart)
	}
	for _, file := range tensors {
		if isApart(file) {
			saves = append(saves, fileSave([]*node{file}, false))
		} else {
			saves = append(saves, fileSave(append([]*node{file}, beside...), false))
		}
	}
	return saves
}

func isAsLarge(size, other int64) bool { return float64(size) >= 0.9*float64(other) }

// fileSave makes a save of files in one directory.
func fileSave(files []*node, numbered bool) *save {
	first, tensors := files[0], filter(files, isTensors)
	v := &save{layout: layoutUnknown, rank: rankSeries, top: first, resume: first.parent, files: files, written: lastWritten(files)}
	if numbered {
		v.series = first.parent.path + "/"
	} else {
		v.top, v.written = first.parent, lastWritten(tensors)
	}
	if len(tensors) > 0 {
		v.rank = rankTensors
		if numbered {
			v.series += "tensors/"
		}
	}
	if len(files) == 1 && len(tensors) == 1 {
		v.layout = first.format.layout
	}
	if (len(files) == 1 && len(tensors) == 0) || (len(tensors) == 1 && (!tensors[0].isShard || numbered)) {
		v.top, v.resume = first, first
	}
	if isLightning(first) {
		v.layout, v.rank = layoutLightning, rankFramework
		if numbered {
			v.series = first.kind + "/"
		}
	}
	return v
}
