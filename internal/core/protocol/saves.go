package protocol

import (
	"cmp"
	"slices"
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
