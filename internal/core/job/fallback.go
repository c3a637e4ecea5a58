package job

import (
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// An unverified snapshot may be torn, and only the job can tell, by failing to load it. So such a failure is not held
// against the job: the snapshot is passed over, and the job runs once more from the one before.

// Fallback is the public view of that step back.
type Fallback struct {
	// From is the path of the checkpoint that was passed over. To is that of the one before, or null for the job's start.
	From    string  `json:"from"`
	To      *string `json:"to"`
	Message string  `json:"message"`
}

// failedFromUnverified reports whether run failed before it had made any progress from an unverified snapshot.
func (a *Attempt) failedFromUnverified() bool {
	runFailed := a.Outcome == OutcomeFailed && a.Report.Ending == protocol.EndFailed && a.CommandRan()
	return runFailed && a.Report.RestoredFrom.Unverified && len(a.Report.Saves()) == 0
}

// mayFallBack allows one step back for each new checkpoint, so that a job which always fails still ends.
func (h *history) mayFallBack(a *Attempt, resumesAnother bool) bool {
	if h.fellBack || !a.failedFromUnverified() {
		return false
	}
	place := h.placeOf(a.Report.RestoredFrom)
	if place < 0 {
		return false
	}
	if newestCheckpoint(snapshotsOf(h.usable[place+1:])) != nil {
		return true
	}
	// All that is left is to start again.
	wasFirst := !h.partial && len(h.passedOver) == 0
	return wasFirst && !resumesAnother
}

func (h *history) placeOf(s protocol.Snapshot) int {
	return slices.IndexFunc(h.usable, func(c Checkpoint) bool { return c.Origin() == s.Origin() })
}

// fallBack sets aside the snapshot that an attempt failed from. Whatever the attempt itself saved is built on that, and is dropped.
func (h *history) fallBack(a *Attempt) {
	place := h.placeOf(a.Report.RestoredFrom)
	suspect := h.usable[place]
	suspect.PassedOver = true
	h.passedOver = slices.Insert(h.passedOver, 0, suspect)
	h.usable = slices.Delete(h.usable, place, place+1)
	h.fellBack = true

	if h.fallbacks == nil {
		h.fallbacks = map[int]Fallback{}
	}
	h.fallbacks[a.Number] = newFallback(suspect.Snapshot, snapshotsOf(h.usable[place:]))
}

func newFallback(suspect protocol.Snapshot, older []protocol.Snapshot) Fallback {
	f := Fallback{From: suspect.Name()}
	from, to := "snapshot of settings and logs", "its start"
	if suspect.IsCheckpoint() {
		from = "checkpoint " + suspect.Name()
	}
	if len(older) > 0 && older[0].IsCheckpoint() {
		f.To, to = new(older[0].Name()), "the checkpoint before ("+older[0].Name()+")"
	}
	f.Message = fmt.Sprintf("the command failed with no progress from the unverified %s, which may be torn; "+
		"that is set aside, and the job runs once more from %s, using none of its retries", from, to)
	return f
}

// failures counts those that use up the job's retries.
func (r *Base) failures() int { return r.count(OutcomeFailed) - len(r.history().fallbacks) }
