package array

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// shownFailures is how many failed tasks a status names.
const shownFailures = 100

// View returns the array at a moment.
func (r *Record) View(now time.Time) job.View {
	return job.View{Base: &r.Base, At: now, CostUSD: r.cost(now), WorkLeft: time.Duration(r.SlowestLaneWork)}
}

// Status returns the public view of the array at a moment.
func (r *Record) Status(dataBucket string, now time.Time) job.Status {
	status := r.View(now).Status(dataBucket)
	status.Tasks = r.tasksStatus()
	return status
}

// Given returns an unfinished array as a fresh look shows it. Its record is written far less often.
func (r *Record) Given(seen Sighting) Record {
	given := *r
	given.followLanes(seen.Lanes)
	given.Counts, _ = given.countTasks(seen.Tallies)
	for _, h := range seen.InHand {
		if given.runs(h) && !protocol.Tallied(seen.Tallies, h.Task) {
			given.Counts.Running++
		}
	}
	if len(given.Lanes) > 0 {
		given.State, given.Message = given.progress()
	}
	return given
}

// runs reports whether the lane that has a task in hand is running.
func (r *Record) runs(h protocol.InHand) bool {
	lane, _ := r.LaneOf(h.Lane)
	return lane.State == job.Running
}

func (r *Record) progress() (job.State, string) {
	var running, slots int
	var onTrial bool
	var waiting Lane
	for _, lane := range r.Lanes {
		switch {
		case lane.State == job.Running:
			running, slots = running+1, slots+lane.Slots
			onTrial = onTrial || lane.Trial
		case !lane.over() && waiting.State != job.Provisioning:
			waiting = lane
		}
	}
	switch {
	case r.CancelRequested:
		return job.Running, "cancelling"
	case running > 0 && waiting.ID != "" && !r.Drained:
		return job.Running, fmt.Sprintf("running up to %d of its tasks at once; for more: %s", slots, cmp.Or(waiting.Message, "opening a lane"))
	case onTrial:
		return job.Running, fmt.Sprintf("running up to %d of its tasks at once, until the first few show how many the budget pays for; "+
			"with work set it need not wait", slots)
	case running > 0:
		return job.Running, fmt.Sprintf("running up to %d of its tasks at once", slots)
	case waiting.ID != "":
		return cmp.Or(waiting.State, job.Queued), cmp.Or(waiting.Message, "opening its lanes")
	default:
		return job.Running, "collecting the results of its tasks"
	}
}

func (r *Record) countTasks(tallies []protocol.Tally) (c protocol.TaskCounts, undone protocol.TaskSet) {
	c = protocol.TaskCounts{Count: r.Job.Tasks(), FailedTasks: []int{}}
	succeeded := map[int]bool{}
	for _, t := range tallies {
		succeeded[t.Task] = t.Succeeded()
		switch job.State(t.State) {
		case job.Failed:
			c.Failed++
			if c.Failed <= shownFailures {
				c.FailedTasks = append(c.FailedTasks, t.Task)
			}
		case job.Cancelled:
			c.Cancelled++
		}
	}
	undone = protocol.NewTaskSet(c.Count)
	for index := range c.Count {
		if r.Retry.Only.Has(index) && !succeeded[index] {
			undone.Add(index)
		}
	}
	c.Succeeded = c.Count - undone.Len(c.Count)
	return c, undone
}

// summary also counts the rest, under a name.
func summary(c protocol.TaskCounts, rest int, restName string) string {
	parts := []string{fmt.Sprintf("%d of %d tasks succeeded", c.Succeeded, c.Count)}
	add := func(n int, name string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, name))
		}
	}
	add(c.Failed, "failed")
	add(c.Cancelled, "cancelled")
	add(c.Running, "running")
	add(rest, restName)
	return strings.Join(parts, ", ")
}

func (r *Record) tasksStatus() *protocol.TasksStatus {
	s := &protocol.TasksStatus{TaskCounts: r.Counts, Parallel: r.Job.Parallel, Lanes: []protocol.LaneStatus{}}
	if s.Count == 0 {
		s.TaskCounts, _ = r.countTasks(nil)
	}
	s.Queued = max(s.Count-s.Succeeded-s.Failed-s.Cancelled-s.Running, 0)
	restName := "queued"
	if r.State.Final() {
		restName = "not begun"
	}
	s.Summary = summary(s.TaskCounts, s.Queued, restName)
	for _, lane := range r.Lanes {
		if !lane.Released {
			s.Lanes = append(s.Lanes, protocol.LaneStatus{
				ID: lane.ID, GPU: lane.GPU.String(), Slots: lane.Slots, State: string(cmp.Or(lane.State, job.Queued)), Message: lane.Message,
			})
		}
	}
	return s
}

// TaskLine is a task in the list of its array's.
type TaskLine struct {
	ID     string      `json:"id"`
	Index  int         `json:"index"`
	State  job.State   `json:"state"`
	Reason *job.Reason `json:"reason"`
	// Attempts is null unless the task has a result in this array.
	Attempts *int              `json:"attempts"`
	Values   map[string]string `json:"values"`
}

// TaskLines lists the array's tasks, without reading any.
func (r *Record) TaskLines(seen Sighting) []TaskLine {
	unbegun := r.TaskRecord(0, nil, time.Time{})
	lines := make([]TaskLine, r.Job.Tasks())
	for index := range lines {
		lines[index] = TaskLine{
			ID: spec.TaskID{Array: r.ID, Index: index}.String(), Index: index, Values: r.Job.Matrix.Values(index),
			State: unbegun.State, Reason: job.OrNull(unbegun.Reason),
		}
		if !r.Retry.Only.Has(index) {
			lines[index].State, lines[index].Reason = job.Succeeded, nil
		}
	}
	given := *r
	given.followLanes(seen.Lanes)
	for _, h := range seen.InHand {
		if given.runs(h) && h.Task >= 0 && h.Task < len(lines) {
			lines[h.Task].State = job.Running
		}
	}
	for _, t := range seen.Tallies {
		if t.Task < len(lines) {
			line := &lines[t.Task]
			line.State, line.Reason, line.Attempts = job.State(t.State), job.OrNull(job.Reason(t.Reason)), &t.Attempts
		}
	}
	return lines
}
