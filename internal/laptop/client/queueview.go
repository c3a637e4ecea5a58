package client

import (
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/admission"
)

// QueueView is the caps, what is used of them, and the jobs that wait.
type QueueView struct {
	// Caps starts with the deployment's own, whose value is empty.
	Caps    []CapUse     `json:"caps"`
	Waiting []WaitingJob `json:"waiting"`
}

// CapUse is one cap and what is used of it.
type CapUse struct {
	Label string          `json:"label"`
	Value string          `json:"value"`
	Limit admission.Limit `json:"limit"`
	Use   admission.Use   `json:"use"`
}

// WaitingJob is a job that the caps hold back.
type WaitingJob struct {
	ID       string    `json:"id"`
	Priority int       `json:"priority"`
	GPUs     int       `json:"gpus"`
	Since    time.Time `json:"since"`
	Why      string    `json:"why"`
}

// ViewQueue lists the waiting jobs in the order in which they are served.
func ViewQueue(caps admission.Caps, ledger admission.Ledger, now time.Time) QueueView {
	view, uses := QueueView{Caps: []CapUse{}, Waiting: []WaitingJob{}}, ledger.Uses(now)
	if !caps.Any() {
		return view
	}
	values := slices.Concat(slices.Collect(maps.Keys(uses)), slices.Collect(maps.Keys(caps.Values)))
	slices.Sort(values)
	for _, value := range slices.Compact(values) {
		if value == "" || caps.Label != "" {
			view.Caps = append(view.Caps, CapUse{caps.Label, value, caps.Of(value), uses[value]})
		}
	}
	for _, id := range ledger.Waiting() {
		e := ledger.Entries[id]
		view.Waiting = append(view.Waiting, WaitingJob{id, e.Priority, e.GPUs, e.Since, e.Why})
	}
	return view
}
