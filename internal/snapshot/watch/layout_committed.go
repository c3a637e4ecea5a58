package watch

import (
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/snapshot"
)

// committed recognises a directory that the job has declared complete.
func committed(dir *node) *save {
	marker := dir.file(snapshot.CommitFile)
	if marker == nil {
		return nil
	}
	s := provedSave(snapshot.LayoutCommitted, dir, marker, nil)
	s.rank = rankCommitted
	s.proof = func() error {
		for _, file := range s.files {
			// A file may be added later, such as a score. One that the commit covered may not change.
			covered := file.restored || !file.born.After(marker.written)
			if covered && file.written.After(marker.written) && !file.restored && file.role != roleLog && !file.isAppended() {
				return fmt.Errorf("%s changed after it was committed", file)
			}
		}
		return nil
	}
	return s
}

// uncommitted recognises, in a job that commits, a directory that is on its way to being a checkpoint. It is named
// like those that are, or it is newer than they are and has nothing that they lack.
func (s *survey) uncommitted(dir *node) *save {
	state := filter(flatten(dir), isState)
	commits := filter(dir.parent.children, func(n *node) bool { return n.file(snapshot.CommitFile) != nil })
	isLike := func(other *node) bool {
		if other.shape == dir.shape {
			return true
		}
		return state != nil && !dir.isSpare && !lastWritten(state).Before(other.file(snapshot.CommitFile).written) && censusOf(flatten(other)).covers(censusOf(state))
	}
	if !slices.ContainsFunc(commits, isLike) && s.lately[seriesOf(dir)] == nil {
		return nil
	}
	if slices.ContainsFunc(flatten(dir), func(n *node) bool { return n.Name() == snapshot.CommitFile }) {
		return nil // It holds checkpoints, and is none.
	}
	v := provedSave(snapshot.LayoutCommitted, dir, nil, func() error { return fmt.Errorf("it has no %s", snapshot.CommitFile) })
	v.rank = rankCommitted
	return v
}
