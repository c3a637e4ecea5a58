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
	Jobs map[string]*Base
	// Cycle leads from the job back to itself.
	Cycle []string
	// Once all have succeeded, Sources is what the job takes from them, or Unmet says what it cannot have.
	Sources protocol.Sources
	Unmet   string
}

// Waiting reports whether the job has others to wait for.
func (r *Base) Waiting() bool { return len(r.Job.After) > 0 && !r.Wait.Over && !r.State.Final() }

// FollowOthers is for a job that is Waiting. It ends the wait once all the others have succeeded, and ends a job that
// can never start. Others is nil if they could not be read.
func (r *Base) FollowOthers(others *Others, now time.Time, policy Policy) {
	if r.Wait.Since.IsZero() {
		r.Wait.Since = now
	}
	if others == nil {
		return
	}
	fail := func(why string) { r.End(Ending{Failed, ReasonDependency, why}, now) }
	r.Wait = Wait{Since: r.Wait.Since, Entered: true}
	for _, id := range r.Job.After {
		switch other := others.Jobs[id]; {
		case other == nil:
			r.Wait.For, r.Wait.Unknown = append(r.Wait.For, id), append(r.Wait.Unknown, id)
		case !other.State.Final():
			r.Wait.For = append(r.Wait.For, id)
		case other.State != Succeeded && !r.State.Final():
			fail(fmt.Sprintf("it waited for job %s, which %s", other.ID, other.howItEnded()))
		}
	}
	switch {
	case r.State.Final():
	case len(others.Cycle) > 0:
		fail("these jobs wait for each other in a cycle: " + strings.Join(others.Cycle, " after "))
	case len(r.Wait.Unknown) > 0 && now.Sub(r.Wait.Since) > policy.DependencyWait:
		fail(fmt.Sprintf("it waited %s for job %s, which was never accepted", spec.Duration(policy.DependencyWait), r.Wait.Unknown[0]))
	case len(r.Wait.For) > 0:
	case others.Unmet != "":
		fail(others.Unmet)
	default:
		r.Wait.Over, r.Sources = true, others.Sources
	}
}

func (r *Base) howItEnded() string {
	if r.State == Cancelled {
		return "was cancelled"
	}
	return fmt.Sprintf("failed (%s): %.500s", r.Reason, r.Message)
}

// Message says what the job waits for.
func (w Wait) Message(policy Policy) string {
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
