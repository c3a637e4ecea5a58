package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Wait is a job's wait for those in its after.
type Wait struct {
	Since time.Time `json:"since"`
	// Entered means that they will wake it, and that it closes no cycle.
	Entered bool `json:"entered,omitzero"`
	// For are those that have yet to succeed, and Unknown those of them that have yet to arrive.
	For     []string `json:"for,omitempty"`
	Unknown []string `json:"unknown,omitempty"`
	Over    bool     `json:"over,omitzero"`
}

// Others is what was seen of every job that a job waits for.
type Others struct {
	// Jobs holds nil for one that does not exist.
	Jobs map[string]*Record
	// Cycle leads from the job back to itself.
	Cycle []string
	// Once all have succeeded, Sources is what the job takes from them, or Unmet says what it cannot have.
	Sources protocol.Sources
	Unmet   string
}

// Waiting reports whether the job has others to wait for.
func (r *Record) Waiting() bool { return len(r.Job.After) > 0 && !r.Wait.Over && !r.State.Final() }

// awaitsOthers reports whether the job must not start, and ends one that never can.
func (d *decider) awaitsOthers() bool {
	if !d.Waiting() {
		return false
	}
	if d.Wait.Since.IsZero() {
		d.Wait.Since = d.now
	}
	others := d.seen.Others
	if others == nil {
		d.unsettled = true
		return true
	}
	d.Wait = Wait{Since: d.Wait.Since, Entered: true}
	for _, id := range d.Job.After {
		switch other := others.Jobs[id]; {
		case other == nil:
			d.Wait.For, d.Wait.Unknown = append(d.Wait.For, id), append(d.Wait.Unknown, id)
		case !other.State.Final():
			d.Wait.For = append(d.Wait.For, id)
		case other.State != Succeeded && !d.State.Final():
			d.finish(Failed, ReasonDependency, fmt.Sprintf("it waited for job %s, which %s", other.ID, other.ending()))
		}
	}
	switch {
	case d.State.Final():
	case len(others.Cycle) > 0:
		d.finish(Failed, ReasonDependency, "these jobs wait for each other in a cycle: "+strings.Join(others.Cycle, " after "))
	case len(d.Wait.Unknown) > 0 && d.since(d.Wait.Since) > d.policy.DependencyWait:
		d.finish(Failed, ReasonDependency, fmt.Sprintf("it waited %s for job %s, which was never accepted", spec.Duration(d.policy.DependencyWait), d.Wait.Unknown[0]))
	case len(d.Wait.For) > 0:
	case others.Unmet != "":
		d.finish(Failed, ReasonDependency, others.Unmet)
	default:
		d.Wait.Over, d.Sources = true, others.Sources
	}
	return !d.Wait.Over
}

func (r *Record) ending() string {
	if r.State == Cancelled {
		return "was cancelled"
	}
	return fmt.Sprintf("failed (%s): %.500s", r.Reason, r.Message)
}

func (w Wait) message(policy Policy) string {
	switch {
	case len(w.Unknown) > 0:
		return fmt.Sprintf("waiting for %s to be submitted, until %s", some(w.Unknown), w.Since.Add(policy.DependencyWait).UTC().Format(dayAndTime))
	case len(w.For) > 0:
		return fmt.Sprintf("waiting for %s to succeed", some(w.For))
	default:
		return "waiting, as the jobs in its after could not be read"
	}
}

// some names the first few.
func some(ids []string) string {
	const most = 5
	if len(ids) > most {
		ids = append(slices.Clip(ids[:most]), fmt.Sprintf("and %d more", len(ids)-most))
	}
	return strings.Join(ids, ", ")
}
