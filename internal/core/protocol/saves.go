package protocol

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// IsCheckpoint reports whether the snapshot holds something to resume from.
func (s Snapshot) IsCheckpoint() bool { return s.Layout != LayoutNone }

// Name is the checkpoint's path as people may see it.
func (s Snapshot) Name() string { return cmp.Or(s.ShownPath, s.Path) }

// ForShow returns the snapshot with no secret in it. It is not for restoring.
func (s Snapshot) ForShow() Snapshot {
	s.Path, s.ShownPath = s.Name(), ""
	return s
}

// Resumed returns the path of the checkpoint that the attempt went on from, or "" if there was none.
func (r *Report) Resumed() string {
	if !r.RestoredFrom.IsCheckpoint() {
		return ""
	}
	return r.Restored
}

// HoldsWork reports whether one of the attempt's snapshots has a checkpoint that is new in this attempt.
// Only then does its WrittenAt tell how much of the attempt's work is safe.
func (r *Report) HoldsWork(s Snapshot) bool {
	amendsRestored := s.Amends != "" && s.Amends == r.RestoredFrom.Origin()
	return s.IsCheckpoint() && !s.NoProgress && !amendsRestored
}

// Saves returns the snapshots that hold work of the attempt, newest first.
func (r *Report) Saves() []Snapshot {
	return slices.DeleteFunc(slices.Clone(r.Snapshots), func(s Snapshot) bool { return !r.HoldsWork(s) })
}

// Kept returns the snapshots of earlier attempts that must not be tidied away.
func (o Order) Kept() []Snapshot { return slices.Concat(o.PassedOver, o.Restore) }

// Progress says that all the work which a VM has done for another record is durable up to a moment.
type Progress struct {
	SafeAt time.Time `json:"safe_at"`
	// Bytes is about how much the next VM would have to restore.
	Bytes int64 `json:"bytes,omitzero"`
}

// SafeTimes returns the moments up to which the attempt's work has been made durable, newest first.
func (r *Report) SafeTimes() (times []time.Time) {
	for _, progress := range r.Progress {
		times = append(times, progress.SafeAt)
	}
	for _, save := range r.Saves() {
		times = append(times, cmp.Or(save.WrittenAt, save.SavedAt))
	}
	return times
}

// Migrate implements Migrator. The agents of records up to version 4 tell a lane's progress as snapshots that have no objects.
func (r *Report) Migrate() {
	if len(r.Snapshots) == 0 || r.Snapshots[0].Prefix != "" || !strings.HasPrefix(r.Snapshots[0].Path, "progress-") {
		return
	}
	for _, mark := range r.Snapshots {
		r.Progress = append(r.Progress, Progress{SafeAt: cmp.Or(mark.WrittenAt, mark.SavedAt), Bytes: mark.Bytes})
	}
	r.Snapshots, r.Restored = nil, ""
}
