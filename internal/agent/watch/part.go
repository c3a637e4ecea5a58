package watch

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

// choosePart finds this node's part of the checkpoint that its group's leader asks for.
func (s *survey) choosePart() *save {
	asked := path.Join(snapshot.CheckpointDir, s.asked.Path)
	if s.asked.Loose {
		return s.looseStateAlone()
	}
	part := s.partAt(asked)
	s.setApart(s.keepUpTo(asked, part))
	if part == nil {
		if s.hasBegun(asked) {
			s.view.Part = snapshot.PartBegun
		}
		return nil
	}
	own := filter(part.files, func(n *node) bool { return n.role != roleLog && !n.isBorrowed() })
	switch {
	case !part.isFinished():
		s.view.Part = snapshot.PartBegun
	case own == nil:
		return nil
	case slices.ContainsFunc(own, s.isUnsaved):
		s.view.Part = snapshot.PartFinished
		s.view.Apart = s.view.Apart || (s.asked.Again && slices.ContainsFunc(own, func(n *node) bool { return n.rewrites > n.savedRewrites+1 }))
	default:
		s.view.Part = snapshot.PartUnchanged
	}
	return part
}

// looseStateAlone is for a leader that has no checkpoint to speak of. A numbered save here may be half of one.
func (s *survey) looseStateAlone() *save {
	s.setApart(filter(s.saves, func(v *save) bool { return v.rank >= rankTensors && v.series != "" && v.top.inCheckpoints() }))
	v := s.looseState()
	if v != nil {
		s.view.Part = snapshot.PartUnchanged
		if slices.ContainsFunc(v.files, s.isUnsaved) {
			s.view.Part = snapshot.PartFinished
		}
	}
	return v
}

// partAt returns the save that has the checkpoint's name but for the rank, or is of the same step.
func (s *survey) partAt(asked string) *save {
	dir, name := path.Split(withoutRank(asked))
	for _, v := range slices.Backward(s.saves) {
		ownDir, ownName := path.Split(withoutRank(v.top.path))
		isSameStep := v.series != "" && !v.top.IsDir() && v.rank >= rankTensors && s.asked.Numbered && stepIn(ownName) == stepIn(name)
		if ownDir == dir && (ownName == name || isSameStep) && v.rank > rankNone {
			return s.asShare(v)
		}
	}
	i := slices.IndexFunc(s.nodes, func(n *node) bool { return withoutRank(n.path) == withoutRank(asked) })
	if i < 0 || !slices.ContainsFunc(flatten(s.nodes[i]), isState) {
		return nil
	}
	if n := s.nodes[i]; n.isFile() {
		return s.asShare(fileSave([]*node{n}, false))
	}
	v := directorySave(s.nodes[i])
	v.series, v.files = "", filter(v.files, func(n *node) bool { return !n.isAppended() })
	v.unfinished = errors.New("it has not been judged")
	return s.asShare(v)
}

// asShare judges a save that may be only a few files of another node's checkpoint, without its layout's evidence.
func (s *survey) asShare(v *save) *save {
	if s.asked.Layout == snapshot.LayoutCommitted && v.evidence == nil {
		v.unfinished = errors.New("it has not been committed")
	}
	hasOwnEvidence := v.evidence != nil || (v.proof == nil && len(s.lately[v.series]) > 0)
	if v.isFinished() || hasOwnEvidence || s.asked.Layout == snapshot.LayoutCommitted {
		if v.layout != s.asked.Layout {
			v.resume = nil // The leader knows what its framework loads.
		}
		return v
	}
	v.unfinished, v.resume = nil, nil
	for _, file := range v.files {
		if file.unfinished != nil {
			v.unfinished = file.unfinished
		}
	}
	if v.isFinished() {
		s.noteFinished(v, nil)
	}
	return v
}

// keepUpTo keeps the node's shares of earlier checkpoints, and returns its saves of later steps.
func (s *survey) keepUpTo(asked string, part *save) (later []*save) {
	series, step := number.ReplaceAllString(withoutRank(asked), "#"), stepIn(withoutRank(path.Base(asked)))
	for _, v := range s.saves {
		isAlike := number.ReplaceAllString(withoutRank(v.top.path), "#") == series || (part != nil && v.series == part.series)
		switch {
		case v == part || v.series == "" || !v.top.inCheckpoints() || v.rank == rankNone:
		case isAlike && stepIn(withoutRank(v.top.Name())) < step:
			s.asShare(v)
		case isAlike, v.rank >= rankFramework && part != nil && compareSaves(v, part) > 0 && !v.isSpare():
			later = append(later, v)
		}
	}
	return later
}

// setApart deals with a node's saves that the leader has not come to. They are left out, unless the node's other files count
// on them or it goes its own way. Then they come back on this node alone, as they would on its own disk.
func (s *survey) setApart(later []*save) {
	finished := filter(later, (*save).isFinished)
	// One that a restore brought may be of an earlier run, with higher numbers.
	made := filter(finished, func(v *save) bool { return !all(v.files, func(n *node) bool { return n.restored }) })
	s.view.Ahead, s.view.Apart = len(made) > 0, s.asked.Again && len(made) > 1
	if len(made) == 0 {
		return
	}
	isLater := setOf(later)
	counting := filter(s.files, func(n *node) bool {
		isSince := !isLater[n.save] && !n.written.Before(made[0].written) && !n.restored
		return isSince && n.inCheckpoints() && n.role != roleLog && !n.isTemporary && !s.isLeftOut(n) && !s.saved.leading[s.turns.of(n)]
	})
	if counting == nil && !s.view.Apart {
		for _, v := range made {
			v.unfinished = errors.New("the leader has not come so far")
		}
		return
	}
	s.own = setOf(counting)
	for _, v := range made {
		for _, n := range v.nodes() {
			s.own[n] = true
		}
	}
}

// hasBegun reports whether the part is being written under another name, to be renamed.
func (s *survey) hasBegun(asked string) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.isTemporary && strings.Contains(withoutRank(n.Name()), withoutRank(path.Base(asked))) && slices.ContainsFunc(flatten(n), (*node).isFile)
	})
}
