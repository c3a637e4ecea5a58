package job

import (
	"cmp"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Data is what is to become of a job's stored data, and what has. A child's is that of its parent.
type Data struct {
	// Retain and TrimAfter are fixed as the job is accepted. A job of an earlier release has neither, and so keeps everything.
	Retain    spec.Retain   `json:"retain,omitzero"`
	TrimAfter spec.Duration `json:"trim_after,omitzero"`

	// RemovedAt condemns all of it, and TrimmedAt the earlier snapshots of a job, or of its children, that succeeded.
	// Each is saved before anything is deleted.
	RemovedAt time.Time `json:"removed_at,omitzero"`
	TrimmedAt time.Time `json:"trimmed_at,omitzero"`
	// Spared is the part of that which is certain to be whole, as other jobs refer to it. Nothing that has left it comes back.
	Spared []protocol.Use `json:"spared,omitempty"`
	// Kept names a job for each thing that the last deletion left.
	Kept []Kept `json:"kept,omitempty"`
	// Removals counts those that were carried through, by which the CLI knows that the bytes are gone.
	Removals int `json:"removals,omitzero"`
}

// Kept is some data that stays, and one of the jobs that refer to it.
type Kept struct {
	protocol.Use
	For string `json:"for"`
}

// NewData fixes a new job's retention. Its own key goes before the deployment's default.
func NewData(own, fallback spec.Retain, trimAfter time.Duration) Data {
	if retain := cmp.Or(own, fallback); retain != 0 {
		return Data{Retain: retain}
	}
	return Data{TrimAfter: spec.Duration(trimAfter)}
}

// Removed reports whether the job's data is gone or going, but for what other jobs refer to.
func (d Data) Removed() bool { return !d.RemovedAt.IsZero() }

// Reduced reports whether any of it is.
func (d Data) Reduced() bool { return d.Removed() || !d.TrimmedAt.IsZero() }

// ForChildren returns what holds for each child of the record. They have no times of their own to go at.
func (d Data) ForChildren() Data {
	d.Retain, d.TrimAfter = 0, 0
	return d
}

// RemoveAt is when the job's retain runs out. It is zero if it never does, or has yet to begin.
func (r *Base) RemoveAt() time.Time {
	if r.Data.Retain == 0 || r.Data.Retain == spec.RetainForever || !r.State.Final() {
		return time.Time{}
	}
	return r.FinishedAt.Add(time.Duration(r.Data.Retain))
}

// TrimAt is when the job's earlier snapshots go. It is zero if they never do. Even a parent that failed may have children that succeeded.
func (r *Base) TrimAt() time.Time {
	if r.Data.TrimAfter == 0 || !r.State.Final() || (r.State != Succeeded && !r.Kind.HasChildren()) {
		return time.Time{}
	}
	return r.FinishedAt.Add(time.Duration(r.Data.TrimAfter))
}

// IsEarlierSnapshot reports whether a name lies in a snapshot that a job which succeeded has no more need of.
// Where its last snapshot holds only output, the last that holds a checkpoint is needed too.
func (r *Base) IsEarlierSnapshot(name string) bool {
	place, own := protocol.PlaceOf(r.ID, name)
	snapshots := r.Snapshots()
	if !own || r.State != Succeeded || len(snapshots) == 0 {
		return false
	}
	last, _ := protocol.PlaceOf(r.ID, snapshots[0].Prefix) // Another job's comes before all of this one's.
	checkpoint := newestCheckpoint(snapshots)
	return place.Before(last) && (checkpoint == nil || checkpoint.Prefix != protocol.SnapshotPrefix(r.ID, place.Attempt, place.Sequence))
}

// Lacks reports whether some of the job's own data can no longer be counted on.
func (r *Base) Lacks(use protocol.Use) bool {
	trimmed := !r.Data.TrimmedAt.IsZero() && r.IsEarlierSnapshot(use.Prefix)
	// A job that waits has all snapshots spared, which says nothing of one that went before it came.
	spares := func(spared protocol.Use) bool {
		return spared.Covers(use) && (!trimmed || r.IsEarlierSnapshot(spared.Prefix))
	}
	return (trimmed || r.Data.Removed()) && !slices.ContainsFunc(r.Data.Spared, spares)
}

// HasLost reports whether one of the snapshots that the job lists is gone.
func (r *Base) HasLost(s protocol.Snapshot) bool {
	use, _ := protocol.UseOf(s.Prefix)
	if use.Job != r.ID {
		return !r.HandsOn()
	}
	return r.Lacks(use)
}

// DataStatus is the public view of what becomes of a job's data.
type DataStatus struct {
	// RemoveAt is when its retain runs out.
	RemoveAt  *time.Time `json:"remove_at"`
	RemovedAt *time.Time `json:"removed_at"`
	// TrimmedAt is when its earlier snapshots went.
	TrimmedAt *time.Time `json:"trimmed_at"`
	// Kept is what stays of either, for other jobs.
	Kept []Kept `json:"kept"`
}

// dataStatus returns nil for a job that has all its data, and no day on which it loses it.
func (r *Base) dataStatus() *DataStatus {
	if !r.Data.Reduced() && r.RemoveAt().IsZero() {
		return nil
	}
	s := &DataStatus{RemoveAt: OrNull(r.RemoveAt()), RemovedAt: OrNull(r.Data.RemovedAt), TrimmedAt: OrNull(r.Data.TrimmedAt), Kept: []Kept{}}
	for _, kept := range r.Data.Kept {
		if r.Kind.HasChildren() || kept.Job == r.ID || kept.Job == protocol.OwnerOf(r.ID) {
			s.Kept = append(s.Kept, kept)
		}
	}
	return s
}

// hideRemoved takes out of a status the addresses at which there is nothing any more.
func (r *Base) hideRemoved(s *Status) {
	if s.Checkpoint != nil && r.HasLost(*s.Checkpoint) {
		s.Checkpoint, s.CheckpointAge, s.KeepAdvice = nil, nil, nil
	}
	for _, address := range []**string{&s.Artifacts, &s.Logs, &s.LogDir} {
		if *address == nil || !r.Data.Removed() {
			continue
		}
		url, _ := spec.ParseObjectURL(**address) // Status made it.
		if use, _ := protocol.UseOf(url.Name); r.Lacks(use) {
			*address = nil
		}
	}
}
