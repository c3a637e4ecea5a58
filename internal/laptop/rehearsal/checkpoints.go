package rehearsal

import (
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Checkpoints returns one snapshot for each checkpoint that attempt 1 or 2 made, oldest first.
// Snapshots of settings alone, and those that only add files around a checkpoint, make none.
func (e Evidence) Checkpoints(attempt int) (checkpoints []protocol.Snapshot) {
	for _, snapshot := range e.Snapshots[attempt-1] {
		origin, _ := protocol.PlaceOf(e.Status.ID, snapshot.Origin()) // Another job's is of no attempt.
		if !snapshot.IsCheckpoint() || origin.Attempt != attempt {
			continue
		}
		i := slices.IndexFunc(checkpoints, func(c protocol.Snapshot) bool { return c.Origin() == snapshot.Origin() })
		if i < 0 {
			checkpoints = append(checkpoints, snapshot)
		} else {
			// The proof can come later than the checkpoint.
			checkpoints[i].Layout, checkpoints[i].Unverified = snapshot.Layout, snapshot.Unverified
		}
	}
	return checkpoints
}

// NumberedCheckpoints returns the paths of attempt 1's that are named for their step.
func (e Evidence) NumberedCheckpoints() (paths []string) {
	for _, checkpoint := range e.Checkpoints(1) {
		if _, numbered := stepIn(checkpoint.Path); numbered {
			paths = append(paths, checkpoint.Path)
		}
	}
	return paths
}

// sawAllBefore reports whether no snapshot of attempt 2 came and went unseen before a checkpoint of its own.
func (e Evidence) sawAllBefore(checkpoint protocol.Snapshot) bool {
	place, _ := protocol.PlaceOf(e.Status.ID, checkpoint.Origin()) // Checkpoints has found it.
	seen := e.Snapshots[1]
	return place.Sequence <= len(seen) && seen[place.Sequence-1].Prefix == checkpoint.Origin()
}

// restored is the checkpoint of attempt 1 that attempt 2 started from.
func (e Evidence) restored() (checkpoint protocol.Snapshot, ok bool) {
	attempts := e.Status.Attempts
	if len(attempts) < 2 || attempts[1].Restored == nil {
		return protocol.Snapshot{}, false
	}
	for _, checkpoint := range slices.Backward(e.Checkpoints(1)) {
		if checkpoint.Name() == *attempts[1].Restored {
			return checkpoint, true
		}
	}
	return protocol.Snapshot{}, false
}

var digitRun = regexp.MustCompile(`\d+`)

// superseded reports whether a path is of an older checkpoint that was left out on purpose.
func (e Evidence) superseded(path string, restored protocol.Snapshot) bool {
	for _, snapshot := range e.Snapshots[0] {
		if slices.ContainsFunc(snapshot.Skipped, func(skipped string) bool { return within(path, skipped) }) {
			return true
		}
	}
	sameSeries := within(digitRun.ReplaceAllString(path, "#"), digitRun.ReplaceAllString(restored.Path, "#"))
	return e.Job.Keep == spec.KeepNewest && sameSeries && !within(path, restored.Path)
}

func within(path, top string) bool { return strings.HasPrefix(path+"/", top+"/") }
