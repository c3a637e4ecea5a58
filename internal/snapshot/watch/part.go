package watch

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/snapshot"
)

// choosePart finds this node's part of the checkpoint that its group's leader asks for. What the node has of later
// ones is left out, as the other nodes' parts of those are not in the snapshot.
func (s *survey) choosePart() *save {
	asked := path.Join(snapshot.CheckpointDir, s.asked.Path)
	if s.asked.Loose {
		return s.looseStateAlone()
	}
	part := s.partAt(asked)
	s.keepUpTo(asked, part)
	if part == nil {
		if s.hasBegun(asked) {
			s.view.Part = snapshot.PartBegun
		}
		return nil
	}
	own := filter(part.files, func(n *node) bool { return n.role != roleLog && !s.isBorrowed(n) })
	switch {
	case !part.isFinished():
		s.view.Part = snapshot.PartBegun
	case own == nil:
		return nil
	case slices.ContainsFunc(own, s.isUnsaved):
		s.view.Part = snapshot.PartFinished
	default:
		s.view.Part = snapshot.PartUnchanged
	}
	return part
}

// looseStateAlone is for a leader that has no checkpoint to speak of. A numbered save here may be half of one.
func (s *survey) looseStateAlone() *save {
	for _, v := range s.saves {
		if v.rank >= rankTensors && v.series != "" && v.top.inCheckpoints() && slices.ContainsFunc(v.files, s.isUnsaved) {
			v.unfinished = errors.New("the leader has not come so far")
		}
	}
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

// keepUpTo keeps the node's shares of earlier checkpoints, and leaves out those of later ones.
func (s *survey) keepUpTo(asked string, part *save) {
	series, step := number.ReplaceAllString(withoutRank(asked), "#"), stepIn(withoutRank(path.Base(asked)))
	for _, v := range s.saves {
		isAlike := number.ReplaceAllString(withoutRank(v.top.path), "#") == series || (part != nil && v.series == part.series)
		switch {
		case v == part || v.series == "" || !v.top.inCheckpoints():
		case isAlike && stepIn(withoutRank(v.top.Name())) < step:
			s.asShare(v)
		case isAlike, v.rank >= rankFramework && part != nil && compareSaves(v, part) > 0 && !v.isSpare():
			if v.rank > rankNone && slices.ContainsFunc(v.files, s.isUnsaved) {
				s.view.Ahead = s.view.Ahead || v.isFinished()
				v.unfinished = errors.New("the leader has not come so far")
			}
		}
	}
}

// hasBegun reports whether the part is being written under another name, to be renamed.
func (s *survey) hasBegun(asked string) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.isTemporary && strings.Contains(withoutRank(n.Name()), withoutRank(path.Base(asked))) && slices.ContainsFunc(flatten(n), (*node).isFile)
	})
}
