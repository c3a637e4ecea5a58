package job

import "time"

// Gate is whether operators let a new job start.
type Gate string

// The gates.
const (
	GateUnknown Gate = ""
	GateOpen    Gate = "open"
	GatePaused  Gate = "paused"
)

// Hold is a job's wait at the gate.
type Hold struct {
	Since time.Time `json:"since"`
	// Unknown means that the gate could not be read, rather than that it is shut.
	Unknown bool `json:"unknown,omitzero"`
}

// Gated reports whether a pause concerns the job. One that has had a VM goes on to its end.
func (r *Record) Gated() bool { return !r.State.Final() && len(r.Attempts) == 0 }

// held reports whether the job must not ask for a VM now. Time spent so is not time spent looking for capacity.
func (d *decider) held() bool {
	if d.Gated() && d.seen.Gate != GateOpen {
		if d.Hold.Since.IsZero() {
			d.Hold.Since = d.now
		}
		d.Hold.Unknown = d.seen.Gate == GateUnknown
		if d.Hold.Unknown {
			d.unsettled = true
			if d.since(d.Hold.Since) >= longWait {
				d.alert(AlertLongWait)
			}
		}
		return true
	}
	if !d.Hold.Since.IsZero() && !d.Search.Since.IsZero() {
		d.Search.Since = d.Search.Since.Add(max(d.since(d.Hold.Since), 0))
	}
	d.Hold = Hold{}
	return false
}

// Paused reports whether the job was last seen waiting for an operator's resume.
func (h Hold) Paused() bool { return !h.Since.IsZero() && !h.Unknown }

func (h Hold) message() string {
	if h.Unknown {
		return `waiting, as it could not be read whether the deployment is paused; if this lasts, run "mayfly doctor"`
	}
	return `the deployment is paused; the job starts once an operator runs "mayfly resume"`
}
