// Package array runs a job many times over. It does no I/O.
//
// An array has no VM of its own. It submits lanes, which are jobs whose VMs take the array's tasks until none is left.
// So the array's record is written when a lane starts or ends, and never for a task. Each task has a document of its
// own, which the agent that runs it writes.
package array

import (
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Record is all that the controller knows of an array.
type Record struct {
	job.Base
	Children `json:"array,omitzero"`
}

// Children is where an array's lanes and tasks stand.
type Children struct {
	// Lanes is in the order of their numbers. One that ran out of money is followed, later, by another with its number.
	Lanes []Lane `json:"lanes,omitempty"`
	// Planned holds the shapes of all the lanes that an array with a budget may come to have, by number.
	Planned []Shape `json:"shapes,omitempty"`
	// Drained means that every task has been taken by some lane.
	Drained bool `json:"drained,omitzero"`
	// AtCeiling means that its lanes have been told to stop, as they have cost all that they may.
	AtCeiling bool `json:"at_ceiling,omitzero"`
	// Closing means that no task will run any more.
	Closing bool `json:"closing,omitzero"`
	// SlowestLaneWork is the work that the slowest lane has left. It is followed only under a deadline.
	SlowestLaneWork spec.Duration `json:"work_left,omitzero"`
	// Counts and Undone, the tasks that did not succeed, are set at the end.
	Counts protocol.TaskCounts `json:"counts,omitzero"`
	Undone protocol.TaskSet    `json:"undone,omitempty"`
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
	State    job.State       `json:"state,omitzero"`
	Reason   job.Reason      `json:"reason,omitzero"`
	Message  string          `json:"message,omitzero"`
	Released bool            `json:"released,omitzero"`
	Cost     job.RunningCost `json:"meter,omitzero"`
	Dropped  []int           `json:"dropped,omitempty"`
	// Tasks is followed only under a budget.
	Tasks protocol.LaneTasks `json:"tasks,omitzero"`
	// MostUSD is what it can have cost, once it is released.
	MostUSD float64 `json:"most_usd,omitzero"`
}

func (l Lane) over() bool { return l.State != "" && l.State.Final() }

// NewRecord starts the record of an accepted array.
func NewRecord(submission protocol.Submission) Record { return Record{Base: job.NewBase(submission)} }

// Lineage returns the array and those whose results it has taken over, newest first.
func (r *Record) Lineage() []string { return append([]string{r.ID}, r.Retry.Earlier...) }

// LaneOf returns the newest lane with a number.
func (r *Record) LaneOf(number int) (Lane, bool) {
	for _, lane := range slices.Backward(r.Lanes) {
		if lane.Number == number {
			return lane, true
		}
	}
	return Lane{}, false
}

// tasksToRun leaves out those that had succeeded before the array was retried.
func (r *Record) tasksToRun() int { return r.Retry.Only.Len(r.Job.Tasks()) }

func (r *Record) lanesOver() bool {
	return !slices.ContainsFunc(r.Lanes, func(l Lane) bool { return !l.over() })
}

func (r *Record) lanesReleased() bool {
	return !slices.ContainsFunc(r.Lanes, func(l Lane) bool { return !l.Released })
}

// Sighting is what was seen of an array's lanes and tasks, in this order.
type Sighting struct {
	// Lanes holds the records of those that were not yet released, and nil for one that has none.
	Lanes map[string]*job.Record
	// InHand is nil if it could not be listed.
	InHand []protocol.InHand
	// Tallies is nil until every task that was begun has its result.
	Tallies []protocol.Tally
}

// followLanes notes what the lanes' own records say.
func (r *Record) followLanes(seen map[string]*job.Record) {
	r.Lanes = slices.Clone(r.Lanes)
	var slowest *job.Record
	for i := range r.Lanes {
		lane := &r.Lanes[i]
		own := seen[lane.ID]
		if own == nil {
			continue
		}
		lane.State, lane.Reason, lane.Message = own.State, own.Reason, fmt.Sprintf("%.400s", own.Message)
		lane.Released, lane.Cost, lane.Dropped = own.Released, own.RunningCost(), own.Dropped
		if own.Released {
			lane.MostUSD = own.MostSpent()
		}
		if r.Job.Budget > 0 {
			lane.Tasks = reportedTasks(own)
		}
		r.Drained = r.Drained || own.State == job.Succeeded
		if !own.State.Final() && (slowest == nil || own.WorkLeft() > slowest.WorkLeft()) {
			slowest = own
		}
	}
	if slowest != nil && r.Job.Deadline > 0 {
		r.Pace, r.SlowestLaneWork = slowest.Pace, spec.Duration(slowest.WorkLeft())
	}
}

// blockage is the lane that best explains why tasks were left.
func (r *Record) blockage() Lane {
	blocked := Lane{Reason: job.ReasonInfrastructure, Message: "its lanes ended"}
	for _, lane := range r.Lanes {
		newest, _ := r.LaneOf(lane.Number)
		if newest.State == job.Failed && blocked.Reason != job.ReasonBudget {
			blocked = newest
		}
	}
	return blocked
}
