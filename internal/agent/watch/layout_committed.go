package watch

import (
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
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

func isCommitted(dir *node) bool { return dir.file(snapshot.CommitFile) != nil }

// uncommitted recognises, in a job that commits, a directory that is on its way to being a checkpoint. It is named
// like the commits beside it, or it is newer than they are and has nothing that they lack.
func (s *survey) uncommitted(dir *node, commits []*node) *save {
	followsCommits := slices.ContainsFunc(s.lately[seriesOf(dir)], func(r *record) bool { return r.layout == snapshot.LayoutCommitted })
	if commits == nil && !followsCommits {
		return nil
	}
	inside := flatten(dir)
	if slices.ContainsFunc(inside, func(n *node) bool { return n.Name() == snapshot.CommitFile }) {
		return nil // It is a checkpoint, or holds some.
	}
	state := filter(inside, isState)
	isNamedAlike := slices.ContainsFunc(commits, func(other *node) bool { return other.shape == dir.shape }) || followsCommits
	isNewest := state != nil && !dir.isSpare && all(commits, func(other *node) bool { return !lastWritten(state).Before(other.file(snapshot.CommitFile).written) })
	coversIt := func(other *node) bool { return censusOf(flatten(other)).covers(censusOf(state)) }
	if !isNamedAlike && (!isNewest || !slices.ContainsFunc(commits, coversIt)) {
		return nil
	}
	v := provedSave(snapshot.LayoutCommitted, dir, nil, func() error { return fmt.Errorf("it has no %s", snapshot.CommitFile) })
	v.rank = rankCommitted
	return v
}
