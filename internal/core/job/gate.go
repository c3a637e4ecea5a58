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

// GateWait is a job's wait at the gate.
type GateWait struct {
	Since time.Time `json:"since"`
	// Unknown means that the gate could not be read, rather than that it is shut.
	Unknown bool `json:"unknown,omitzero"`
}

// Gated reports whether a pause concerns the job. One that has had a VM goes on to its end.
func (r *Base) Gated() bool { return !r.State.Final() && len(r.Attempts) == 0 }

// followGate begins or ends the job's wait at the gate. Time spent so is not time spent looking for capacity.
func (d *decider) followGate() {
	if d.Gated() && d.seen.Gate != GateOpen {
		if d.AtGate.Since.IsZero() {
			d.AtGate.Since = d.now
		}
		d.AtGate.Unknown = d.seen.Gate == GateUnknown
		if d.AtGate.Unknown {
			d.lookAgain = true
			if d.since(d.AtGate.Since) >= longWait {
				d.alert(AlertLongWait)
			}
		}
		return
	}
	if !d.AtGate.Since.IsZero() && !d.Search.Since.IsZero() {
		d.Search.Since = d.Search.Since.Add(max(d.since(d.AtGate.Since), 0))
	}
	d.AtGate = GateWait{}
}

func (h GateWait) waits() bool { return !h.Since.IsZero() }

// Paused reports whether the job was last seen waiting for an operator's resume.
func (h GateWait) Paused() bool { return !h.Since.IsZero() && !h.Unknown }

func (h GateWait) message() string {
	if h.Unknown {
		return `waiting, as it could not be read whether the deployment is paused; if this lasts, run "mayfly doctor"`
	}
	return `the deployment is paused; the job starts once an operator runs "mayfly resume"`
}
