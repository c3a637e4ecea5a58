package job

import (
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
)

// ActionKind is something that the controller does to the world. Every action can be repeated.
type ActionKind string

// The actions.
const (
	// ActInsert asks Compute for the launch's VM.
	ActInsert ActionKind = "insert"
	// ActAssign writes the launch's order into its VM's metadata.
	ActAssign ActionKind = "assign"
	// ActVoid writes the launch's claim, if its agent has not.
	ActVoid       ActionKind = "void"
	ActDeleteVM   ActionKind = "delete-vm"
	ActDeleteDisk ActionKind = "delete-disk"
	// ActIndex adds the job to the list.
	ActIndex ActionKind = "index"
	// ActSleep tells the sweep to pass the job by until its next search.
	ActSleep ActionKind = "sleep"
	// ActAnnounce publishes the result, then removes the active marker.
	ActAnnounce ActionKind = "announce"
	// ActRing has the ledger take in the job's request.
	ActRing ActionKind = "ring"
	// ActOpenLane submits one of an array's lanes, and ActCancelLane cancels it.
	ActOpenLane   ActionKind = "open-lane"
	ActCancelLane ActionKind = "cancel-lane"
	// ActSettle gives each task that was begun its result, and counts them.
	ActSettle ActionKind = "settle"
)

// Action is one thing to do. The record holds its details.
type Action struct {
	Kind ActionKind
	Seat
	// Lane is a place among the array's.
	Lane int
}

// Alert is something that an operator should hear of.
type Alert int

// The alerts.
const (
	AlertSilentAgent Alert = iota
	AlertLongWait
	AlertDeleteFailed
)

// Decision is Decide's answer. The record must be saved before any action is taken.
type Decision struct {
	Record  Record
	Actions []Action
	Alerts  []Alert
	// Lessons are for other jobs, and this one's later decisions. Losing one does no harm.
	Lessons []placement.Lesson
	// Unsettled means that a VM is changing, or could not be read, and no event may follow.
	Unsettled bool
}

// Decide works out a job's next step. It is pure, and its actions follow from the state rather than
// from a change of state, so a handler that dies after saving leaves nothing undone for long.
func Decide(record Record, seen Observation, now time.Time, policy Policy) Decision {
	record.Launches = slices.Clone(record.Launches)
	record.Attempts = slices.Clone(record.Attempts)
	if a := record.lastAttempt(); a != nil {
		a.Parts = slices.Clone(a.Parts)
	}
	d := decider{Record: record, seen: seen, now: now, policy: policy}

	d.Indexed = d.Indexed || seen.Indexed
	d.CancelRequested = d.CancelRequested || (seen.Cancel && !d.State.Final())
	d.setCeiling()
	d.failForRemovedData()
	if d.IsArray() {
		d.leadArray()
	} else {
		d.leadLaunches()
	}
	d.wrapUp()
	return Decision{Record: d.Record, Actions: d.actions, Alerts: d.alerts, Lessons: d.learnt, Unsettled: d.unsettled}
}

func (d *decider) leadLaunches() {
	for i := range d.Launches {
		if l := &d.Launches[i]; l.Rank == 0 {
			d.follow(d.group(l))
		}
	}
	if !d.State.Final() {
		d.plan()
	}
	for i := range d.Launches {
		if l := &d.Launches[i]; !l.Gone {
			if d.timeStop(l); !d.seen.Launches[l.Seat()].Unasked {
				d.drive(l, d.seen.Launches[l.Seat()])
			}
		}
	}
	d.foldGoneGroups()
	d.Launches = slices.DeleteFunc(d.Launches, func(l Launch) bool { return l.Gone && !l.gotVM() && !d.grouped() })
}

// decider is the working state of one call to Decide.
type decider struct {
	Record
	seen   Observation
	now    time.Time
	policy Policy

	actions   []Action
	alerts    []Alert
	learnt    []placement.Lesson
	unsettled bool
	backedOff bool
	// asked means that this call has changed the job's request to the ledger.
	asked bool
}

func (d *decider) act(kind ActionKind, seat Seat) {
	d.actions = append(d.actions, Action{Kind: kind, Seat: seat})
}

func (d *decider) alert(alert Alert) { d.alerts = append(d.alerts, alert) }

func (d *decider) learn(l *Launch, kind placement.LessonKind, lived time.Duration) {
	if lesson := placement.NewLesson(l.Offer, kind, lived, d.now); !slices.Contains(d.lessons(), lesson) {
		d.learnt = append(d.learnt, lesson)
	}
}

func (d *decider) lessons() []placement.Lesson {
	return append(slices.Clip(d.seen.Lessons), d.learnt...)
}

func (d *decider) timing() placement.Timing { return d.policy.Market.Timing }

func (d *decider) since(t time.Time) time.Duration { return d.now.Sub(t) }

func (d *decider) wrapUp() {
	allGone := d.findLaunch(func(*Launch) bool { return true }) == nil && d.Array.released()
	d.Released = d.Released || (d.Indexed && d.State.Final() && allGone)
	rings := d.reviewShare(allGone)
	// Not while any launch remains: one that was given up may yet get its VM, which the sweep must see.
	if d.backedOff && allGone && !rings {
		d.act(ActSleep, Seat{})
	}
	switch {
	case !d.Indexed:
		d.act(ActIndex, Seat{})
	case d.Released:
		d.act(ActAnnounce, Seat{})
	}
	if d.State.Final() {
		return
	}
	if d.Job.Deadline > 0 && !d.IsArray() {
		d.Pace = d.pace()
	}
	if d.State, d.Message = d.progress(d.policy); d.Pace.Late {
		d.Message += "; " + d.lateMessage()
	}
}
