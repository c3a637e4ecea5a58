package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// An array has no VM of its own. Each of its lanes is a job, whose VMs take tasks until none is left, so the array's
// record is written for a lane and never for a task.

// Array is where an array stands.
type Array struct {
	// Lanes is in the order of their numbers. One that ran out of money is followed, later, by another with its number.
	Lanes []Lane `json:"lanes,omitempty"`
	// Shapes holds those of all the lanes that an array with a budget may come to have, by number.
	Shapes []Shape `json:"shapes,omitempty"`
	// Drained means that every task has been taken by some lane.
	Drained bool `json:"drained,omitzero"`
	// AtCeiling means that its lanes have been told to stop, as they have cost all that they may.
	AtCeiling bool `json:"at_ceiling,omitzero"`
	// Closing means that no task will run any more.
	Closing  bool          `json:"closing,omitzero"`
	WorkLeft spec.Duration `json:"work_left,omitzero"`
	// Counts and Undone, the tasks that did not succeed, are set at the end.
	Counts Counts           `json:"counts,omitzero"`
	Undone protocol.TaskSet `json:"undone,omitempty"`
	// NoneBegun means that it ended before any of its lanes had begun a task.
	NoneBegun bool `json:"none_begun,omitzero"`
}

// Lane is what an array knows of one of its lanes.
type Lane struct {
	ID     string `json:"id"`
	Number int    `json:"lane"`
	Shape
	Budget spec.USD `json:"budget,omitzero"`
	// TaskTime and Trial are for its protocol.Lane.
	TaskTime spec.Duration `json:"task_time,omitzero"`
	Trial    bool          `json:"trial,omitzero"`
	// Dismissed means that the others have left nothing for it to do.
	Dismissed bool `json:"dismissed,omitzero"`

	// State is empty until the lane has a record.
	State    State  `json:"state,omitzero"`
	Reason   Reason `json:"reason,omitzero"`
	Message  string `json:"message,omitzero"`
	Released bool   `json:"released,omitzero"`
	Meter    Meter  `json:"meter,omitzero"`
	Dropped  []int  `json:"dropped,omitempty"`
	// Tasks is followed only under a budget.
	Tasks protocol.ShiftTasks `json:"tasks,omitzero"`
	// MostUSD is what it can have cost, once it is released.
	MostUSD float64 `json:"most_usd,omitzero"`
}

func (l Lane) over() bool { return l.State != "" && l.State.Final() }

// Meter holds a cost that runs, in a form that changes only when a VM starts or stops.
type Meter struct {
	USD        float64   `json:"usd"`
	At         time.Time `json:"at,omitzero"`
	USDPerHour float64   `json:"usd_per_hour,omitzero"`
}

func (m Meter) read(now time.Time) float64 { return m.USD + max(now.Sub(m.At).Hours(), 0)*m.USDPerHour }

func (r *Record) meter() (m Meter) {
	for _, l := range r.Launches {
		if l.gotVM() && l.StoppedAt.IsZero() {
			m.At, m.USDPerHour = l.StartedAt.Add(placement.LeastBilled), m.USDPerHour+l.USDPerHour
		}
	}
	m.USD = r.cost(m.At)
	return m
}

// ArraySighting is what was seen of an array, in this order.
type ArraySighting struct {
	// Lanes holds the records of those that were not yet released, and nil for one that has none.
	Lanes map[string]*Record
	// InHand is nil if it could not be listed.
	InHand []protocol.InHand
	// Tallies is nil until every task that was begun has its result.
	Tallies []protocol.Tally
}

// IsArray reports whether the job is an array, rather than one of its lanes or tasks.
func (r *Record) IsArray() bool { return r.Lane == nil && r.Job.Tasks() > 0 }

// Lineage returns an array and those whose results it has taken over, newest first.
func (r *Record) Lineage() []string { return append([]string{r.ID}, r.Retry.Earlier...) }

// LaneOf returns the newest lane with a number.
func (r *Record) LaneOf(number int) (Lane, bool) {
	for _, lane := range slices.Backward(r.Array.Lanes) {
		if lane.Number == number {
			return lane, true
		}
	}
	return Lane{}, false
}

func (a Array) released() bool {
	return !slices.ContainsFunc(a.Lanes, func(l Lane) bool { return !l.Released })
}

func (d *decider) leadArray() {
	d.followLanes(d.seen.Array.Lanes)
	switch {
	case d.State.Final():
		return
	case len(d.Array.Lanes) > 0:
		if d.mayFund() {
			d.fundLanes()
		}
	case d.CancelRequested:
		d.finish(Cancelled, "", "cancelled on request")
	case !d.awaitsOthers():
		d.openLanes()
	}
	if len(d.Array.Lanes) == 0 {
		d.Array.Undone = d.Retry.Only
		return
	}
	if !slices.ContainsFunc(d.Array.Lanes, func(l Lane) bool { return !l.over() }) {
		d.closeArray()
	}
	d.watchCeiling()
	for i := range d.Array.Lanes {
		d.driveLane(i)
	}
}

// followLanes notes what the lanes' own records say.
func (r *Record) followLanes(seen map[string]*Record) {
	r.Array.Lanes = slices.Clone(r.Array.Lanes)
	var slowest *Record
	for i := range r.Array.Lanes {
		lane := &r.Array.Lanes[i]
		own := seen[lane.ID]
		if own == nil {
			continue
		}
		lane.State, lane.Reason, lane.Message, lane.Released, lane.Meter = own.State, own.Reason, fmt.Sprintf("%.400s", own.Message), own.Released, own.meter()
		if lane.Dropped = own.Dropped; own.Released {
			lane.MostUSD = own.mostSpent()
		}
		if r.Job.Budget > 0 {
			lane.Tasks = own.tasksTold()
		}
		r.Array.Drained = r.Array.Drained || own.State == Succeeded
		if !own.State.Final() && (slowest == nil || own.workLeft() > slowest.workLeft()) {
			slowest = own
		}
	}
	if slowest != nil && r.Job.Deadline > 0 {
		r.Pace, r.Array.WorkLeft = slowest.Pace, spec.Duration(slowest.workLeft())
	}
}

func (r *Record) mostSpent() (usd float64) {
	for _, l := range r.Launches {
		usd += l.mostCost(l.StoppedAt.Sub(l.StartedAt))
	}
	return usd
}

// needless reports whether a lane can have no task to finish, and find none to take.
func (d *decider) needless(lane Lane) bool {
	inHand := d.seen.Array.InHand
	return d.Array.Drained && inHand != nil && !slices.ContainsFunc(inHand, func(h protocol.InHand) bool { return h.Lane == lane.Number })
}

func (d *decider) driveLane(place int) {
	lane := &d.Array.Lanes[place]
	// One that runs will find that out by itself.
	lane.Dismissed = lane.Dismissed || (!lane.over() && lane.State != Running && d.needless(*lane))
	switch own, unwanted := d.seen.Array.Lanes[lane.ID], d.CancelRequested || d.Array.AtCeiling || lane.Dismissed; {
	case lane.over():
	case unwanted && (own == nil || !own.CancelRequested):
		// Even one that has no record yet, as another handler may be opening it.
		d.actions = append(d.actions, Action{Kind: ActCancelLane, Lane: place})
	case lane.State == "":
		d.actions = append(d.actions, Action{Kind: ActOpenLane, Lane: place})
	}
}

func (r *Record) mayFund() bool { return r.Job.Budget > 0 && !r.Array.Closing && !r.CancelRequested }

// closeArray is for an array whose lanes are all over. It waits while their money may yet open another.
func (d *decider) closeArray() {
	if d.mayFund() && d.cannotFundYet() && len(d.waitingLanes()) > 0 {
		return
	}
	if !d.Array.Closing || d.seen.Array.Tallies == nil {
		d.Array.Closing = true
		d.act(ActSettle, Seat{})
		return
	}
	d.Array.Counts, d.Array.Undone = d.countTasks(d.seen.Array.Tallies)
	d.Array.NoneBegun = !slices.ContainsFunc(d.seen.Array.Tallies, func(t protocol.Tally) bool { return t.Attempts > 0 })
	d.concludeArray(d.seen.Array.Tallies)
}

func (d *decider) concludeArray(tallies []protocol.Tally) {
	c := d.Array.Counts
	unbegun, blocked := c.Count-c.Succeeded-c.Failed-c.Cancelled, d.blockage()
	summary := c.summary(unbegun, "not begun")
	advice := fmt.Sprintf("; to run the rest: mayfly retry %s", d.ID)
	stoppedForMoney := slices.ContainsFunc(tallies, func(t protocol.Tally) bool { return t.Reason == string(ReasonBudget) })
	switch firstFailure := slices.IndexFunc(tallies, func(t protocol.Tally) bool { return t.State == string(Failed) }); {
	case c.Succeeded == c.Count:
		d.finish(Succeeded, "", summary)
	case d.CancelRequested && unbegun+c.Cancelled > 0:
		d.finish(Cancelled, "", "cancelled on request; "+summary)
	case (d.Array.AtCeiling && unbegun+c.Cancelled > 0) || (blocked.Reason == ReasonBudget && (unbegun > 0 || stoppedForMoney)):
		limit, option := d.limitText()
		d.finish(Failed, ReasonBudget, fmt.Sprintf("the array has used up %s; %s%s%s", limit, summary, advice, option))
	case unbegun > 0:
		d.finish(Failed, blocked.Reason, fmt.Sprintf("%s; %s%s", blocked.Message, summary, advice))
	case firstFailure >= 0:
		t := tallies[firstFailure]
		d.finish(Failed, Reason(t.Reason), fmt.Sprintf("%s; the first to fail is %s%s", summary, spec.TaskID{Array: d.ID, Index: t.Task}, advice))
	default:
		d.finish(Cancelled, "", summary+advice)
	}
}

// blockage is the lane that best explains why tasks were left.
func (r *Record) blockage() Lane {
	blocked := Lane{Reason: ReasonInfrastructure, Message: "its lanes ended"}
	for _, lane := range r.Array.Lanes {
		if newest, _ := r.LaneOf(lane.Number); newest.State == Failed && blocked.Reason != ReasonBudget {
			blocked = newest
		}
	}
	return blocked
}

func (r *Record) arrayProgress() (State, string) {
	var running, slots int
	var onTrial bool
	var waiting Lane
	for _, lane := range r.Array.Lanes {
		switch {
		case lane.State == Running:
			running, slots = running+1, slots+lane.Slots
			onTrial = onTrial || lane.Trial
		case !lane.over() && waiting.State != Provisioning:
			waiting = lane
		}
	}
	switch {
	case r.CancelRequested:
		return Running, "cancelling"
	case running > 0 && waiting.ID != "" && !r.Array.Drained:
		return Running, fmt.Sprintf("running up to %d of its tasks at once; for more: %s", slots, cmp.Or(waiting.Message, "opening a lane"))
	case onTrial:
		return Running, fmt.Sprintf("running up to %d of its tasks at once, until the first few show how many the budget pays for; with work set it need not wait", slots)
	case running > 0:
		return Running, fmt.Sprintf("running up to %d of its tasks at once", slots)
	case waiting.ID != "":
		return cmp.Or(waiting.State, Queued), cmp.Or(waiting.Message, "opening its lanes")
	default:
		return Running, "collecting the results of its tasks"
	}
}
