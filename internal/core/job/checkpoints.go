package job

import (
	"slices"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Checkpoint is a durable snapshot, and where it came from.
type Checkpoint struct {
	protocol.Snapshot
	// Attempt is null for one that was taken over from another job.
	Attempt *int `json:"attempt"`
	// PassedOver means that run failed from it, and the job went back to the one before.
	PassedOver bool `json:"passed_over,omitzero"`
}

// history is what has become of a job's snapshots. It follows from the attempts' reports alone,
// so that an agent which has them comes to the same answer as the controller.
type history struct {
	// usable are the snapshots to restore, and passedOver those that run failed from. Both are newest first.
	usable, passedOver []Checkpoint
	// partial means that the job may have had more snapshots than are usable.
	partial bool
	// fallbacks are by the number of the attempt that failed.
	fallbacks map[int]Fallback
	// fellBack means that the job has saved no new checkpoint since its last fallback.
	fellBack bool
}

// history goes through the attempts in order, so that a snapshot which has been pushed out, and tidied away, never comes back.
func (r *Base) history() history {
	var h history
	h.add(r.Sources.Snapshots, nil)
	h.add(r.Retry.Snapshots, nil)
	for i := range r.Attempts {
		a := &r.Attempts[i]
		if h.mayFallBack(a, r.Job.ResumeFrom != "") {
			h.fallBack(a)
			continue
		}
		h.add(a.Report.Snapshots, new(a.Number))
		h.fellBack = h.fellBack && len(a.Report.Saves()) == 0
	}
	return h
}

// add puts newer snapshots first. It keeps the newest of each checkpoint, and beside those at most one that holds no checkpoint.
func (h *history) add(newer []protocol.Snapshot, attempt *int) {
	if len(newer) == 0 {
		return
	}
	all := make([]Checkpoint, 0, len(newer)+len(h.usable))
	for _, s := range newer {
		all = append(all, Checkpoint{Snapshot: s, Attempt: attempt})
	}
	all = append(all, h.usable...)

	h.usable = nil
	checkpoints := 0
	for _, c := range all {
		replaced := slices.ContainsFunc(h.usable, func(kept Checkpoint) bool {
			return kept.Origin() == c.Origin() || (!kept.IsCheckpoint() && !c.IsCheckpoint())
		})
		if replaced || checkpoints == protocol.KeptSnapshots {
			continue
		}
		h.usable = append(h.usable, c)
		if c.IsCheckpoint() {
			checkpoints++
		}
	}
	// A full list may have been cut.
	h.partial = h.partial || max(len(newer), checkpoints) >= protocol.KeptSnapshots
}

// keptAside returns the snapshots that were passed over and are still kept.
func (h history) keptAside() []Checkpoint {
	return h.passedOver[:min(len(h.passedOver), protocol.KeptSnapshots)]
}

// forRetry puts the snapshot that was passed over first, unless there has been a new checkpoint since:
// the job may have failed for another cause, which its user has now removed.
func (h history) forRetry() []protocol.Snapshot {
	aside := h.keptAside()
	if h.fellBack {
		return snapshotsOf(slices.Concat(aside[:1], h.usable, aside[1:]))
	}
	return snapshotsOf(slices.Concat(h.usable, aside))
}

func snapshotsOf(checkpoints []Checkpoint) (snapshots []protocol.Snapshot) {
	for _, c := range checkpoints {
		snapshots = append(snapshots, c.Snapshot)
	}
	return snapshots
}

// newestCheckpoint returns nil if none of the snapshots holds one.
func newestCheckpoint(snapshots []protocol.Snapshot) *protocol.Snapshot {
	i := slices.IndexFunc(snapshots, protocol.Snapshot.IsCheckpoint)
	if i < 0 {
		return nil
	}
	return &snapshots[i]
}

// Snapshots returns those that the next attempt may restore, newest first.
func (r *Base) Snapshots() []protocol.Snapshot { return snapshotsOf(r.history().usable) }

// ForRetry returns the snapshots that a retry of the job would take over.
func (r *Base) ForRetry() []protocol.Snapshot { return r.history().forRetry() }

// Kept returns the snapshots that must not be tidied away.
func (r *Base) Kept() []protocol.Snapshot {
	h := r.history()
	return snapshotsOf(slices.Concat(h.keptAside(), h.usable))
}

// Checkpoints returns those that the job keeps, newest first.
func (r *Base) Checkpoints() []Checkpoint {
	h := r.history()
	all := append([]Checkpoint{}, h.usable...)
	for _, aside := range h.keptAside() {
		place := 0
		for place < len(all) && writtenAt(all[place].Snapshot).After(writtenAt(aside.Snapshot)) {
			place++
		}
		all = slices.Insert(all, place, aside)
	}
	return slices.DeleteFunc(all, func(c Checkpoint) bool { return !c.IsCheckpoint() || r.HasLost(c.Snapshot) })
}
