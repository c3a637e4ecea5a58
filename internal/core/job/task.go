package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Progress is how a task stands by its own document. The agent and the controller both go by it.
type Progress struct {
	Over     bool
	TimeLeft time.Duration
	// Restore and PassedOver are for its next attempt's order, and ForRetry is what it hands on to a retry of its array.
	Restore, PassedOver, ForRetry []protocol.Snapshot
}

// ProgressOf judges a task as any job is judged.
func ProgressOf(task spec.Job, document protocol.Task) Progress {
	r := judgeTask(task, document, time.Time{})
	next := r.nextOrder()
	return Progress{Over: r.State.Final(), TimeLeft: r.timeLeft(), Restore: next.Restore, PassedOver: next.PassedOver, ForRetry: r.history().forRetry()}
}

func judgeTask(task spec.Job, document protocol.Task, now time.Time) Record {
	d := decider{Record: Record{ID: task.ID, Job: task, State: Queued, CancelRequested: document.Cancelled}, policy: DefaultPolicy(placement.Market{}), now: now}
	d.Job.Budget, d.Sources.Snapshots = 0, document.Inherited // The budget is the lanes' to keep.
	for i, run := range document.Attempts {
		a := Attempt{Number: i + 1, Launch: i + 1, StartedAt: run.StartedAt, Report: run.Report, Message: run.Report.Message}
		l := Launch{Number: i + 1, Offer: run.Offer, RequestedAt: run.StartedAt, StartedAt: run.StartedAt, Gone: true}
		if run.Report.Ending != "" {
			a.Outcome, a.EndedAt = cmp.Or(outcomes[run.Report.Ending], OutcomeLost), run.Report.WrittenAt
			l.StoppedAt, d.now = a.EndedAt, a.EndedAt
		}
		if a.Outcome == OutcomeLost && run.Report.Noticed {
			a.Outcome = OutcomePreempted
		}
		l.Billed = spec.Duration(max(cmp.Or(l.StoppedAt, now).Sub(l.StartedAt), time.Millisecond))
		d.Launches, d.Attempts, d.LastLaunch = append(d.Launches, l), append(d.Attempts, a), i+1
	}
	switch a := d.lastAttempt(); {
	case a != nil && a.Outcome == "":
		d.State, d.Message = Running, attemptProgress(a, d.Launch(a.Launch))
	case !d.conclude():
		d.Message = "waiting for its lane to have a VM"
	}
	d.Job.Budget = task.Budget
	return d.Record
}

// IsTask reports whether the job runs on the VMs of an array's lanes.
func (r *Record) IsTask() bool { return r.Task.Count > 0 && r.Retry.Of == "" }

// TaskRecord returns the record of one of the array's tasks. The document is nil if no lane has taken it.
func (r *Record) TaskRecord(index int, document *protocol.Task, now time.Time) Record {
	job := r.Job.Task(spec.TaskID{Array: r.ID, Index: index}.String(), index)
	task := Record{ID: job.ID, Job: job, State: Queued, Message: "waiting for its turn"}
	blocked := r.blockage()
	if document != nil {
		seen := *document
		lane, _ := r.LaneOf(seen.Lane)
		seen.Cancelled = seen.Cancelled || (lane.over() && slices.Contains(lane.Dropped, index))
		if task = judgeTask(job, seen, now); lane.State == Failed {
			blocked = lane
		}
	}
	if !task.State.Final() && (r.Array.Closing || r.State.Final()) {
		r.abandon(&task, blocked, cmp.Or(r.FinishedAt, now))
	}
	task.Version, task.SubmittedAt, task.Task = protocol.VersionFor(r.Job), r.SubmittedAt, protocol.TaskPlace{Index: index, Count: r.Job.Tasks()}
	task.Sources.Artifacts, task.Indexed, task.Released = r.Sources.Artifacts, true, task.State.Final()
	task.Sources.Ancestors = r.Sources.Ancestors
	task.Varied = slices.Sorted(maps.Keys(r.Job.Matrix))
	return task
}

// abandon ends a task that its array has left unfinished.
func (r *Record) abandon(task *Record, blocked Lane, now time.Time) {
	task.State, task.Reason, task.Message, task.FinishedAt = Failed, blocked.Reason, blocked.Message, now
	outcome := OutcomeLost
	switch {
	case r.CancelRequested:
		task.State, task.Reason, task.Message, outcome = Cancelled, "", "its array was cancelled", OutcomeCancelled
	case len(r.Array.Lanes) == 0:
		task.Reason, task.Message = r.Reason, r.Message
	case blocked.Reason == ReasonBudget || r.Array.AtCeiling:
		limit, _ := r.limitText()
		task.Reason, task.Message = ReasonBudget, "its array has used up "+limit
	}
	if a := task.lastAttempt(); a != nil && a.Outcome == "" {
		// Its cost is known only as far as it had reported.
		l := task.Launch(a.Launch)
		a.Outcome, a.EndedAt, l.StoppedAt = outcome, a.Report.WrittenAt, a.Report.WrittenAt
		l.Billed = spec.Duration(max(l.StoppedAt.Sub(l.StartedAt), time.Millisecond))
	}
}

// Tally returns what stands for a finished task in its array's count.
func (r *Record) Tally() protocol.Tally {
	return protocol.Tally{Task: r.Task.Index, Attempts: len(r.Attempts), State: string(r.State), Reason: string(r.Reason)}
}

// MayHaveLitter is false for the usual task, which spares it two listings.
func (r *Record) MayHaveLitter() bool {
	return len(r.Attempts) > 1 || (len(r.Attempts) == 1 && (r.State != Succeeded || len(r.Attempts[0].Report.Warnings) > 0))
}

// Counts sums an array's tasks up. Those that succeeded before a retry are among them.
type Counts struct {
	Count     int `json:"count"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	Running   int `json:"running"`
	// FailedTasks holds the indexes of the first few.
	FailedTasks []int `json:"failed_tasks"`
}

const shownFailures = 100

func (r *Record) countTasks(tallies []protocol.Tally) (c Counts, undone protocol.TaskSet) {
	c = Counts{Count: r.Job.Tasks(), FailedTasks: []int{}}
	succeeded := map[int]bool{}
	for _, t := range tallies {
		switch succeeded[t.Task] = t.Succeeded(); State(t.State) {
		case Failed:
			if c.Failed++; c.Failed <= shownFailures {
				c.FailedTasks = append(c.FailedTasks, t.Task)
			}
		case Cancelled:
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
func (c Counts) summary(rest int, restName string) string {
	parts := []string{fmt.Sprintf("%d of %d tasks succeeded", c.Succeeded, c.Count)}
	for _, kind := range []struct {
		n    int
		name string
	}{{c.Failed, "failed"}, {c.Cancelled, "cancelled"}, {c.Running, "running"}, {rest, restName}} {
		if kind.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", kind.n, kind.name))
		}
	}
	return strings.Join(parts, ", ")
}

// Viewed returns an unfinished array as a fresh look shows it. Its record is written far less often.
func (r *Record) Viewed(seen ArraySighting) Record {
	view := *r
	view.followLanes(seen.Lanes)
	view.Array.Counts, _ = view.countTasks(seen.Tallies)
	for _, h := range seen.InHand {
		if lane, _ := view.LaneOf(h.Lane); lane.State == Running && !protocol.Tallied(seen.Tallies, h.Task) {
			view.Array.Counts.Running++
		}
	}
	if len(view.Array.Lanes) > 0 {
		view.State, view.Message = view.arrayProgress()
	}
	return view
}

// TasksStatus is the public view of an array's tasks.
type TasksStatus struct {
	Counts
	// Queued are neither over nor running. Once the array is over, they were never begun.
	Queued   int    `json:"queued"`
	Parallel int    `json:"parallel"`
	Summary  string `json:"summary"`
	// Lanes is empty once they are released.
	Lanes []LaneStatus `json:"lanes"`
}

// LaneStatus is the public view of a lane.
type LaneStatus struct {
	ID      string `json:"id"`
	GPU     string `json:"gpu"`
	Slots   int    `json:"slots"`
	State   State  `json:"state"`
	Message string `json:"message"`
}

func (r *Record) tasksStatus() *TasksStatus {
	s := &TasksStatus{Counts: r.Array.Counts, Parallel: r.Job.Parallel, Lanes: []LaneStatus{}}
	if s.Count == 0 {
		s.Counts, _ = r.countTasks(nil)
	}
	s.Queued = max(s.Count-s.Succeeded-s.Failed-s.Cancelled-s.Running, 0)
	if s.Summary = s.summary(s.Queued, "queued"); r.State.Final() {
		s.Summary = s.summary(s.Queued, "not begun")
	}
	for _, lane := range r.Array.Lanes {
		if !lane.Released {
			s.Lanes = append(s.Lanes, LaneStatus{lane.ID, lane.GPU.String(), lane.Slots, cmp.Or(lane.State, Queued), lane.Message})
		}
	}
	return s
}

// TaskStatus is the public view of a task's place in its array.
type TaskStatus struct {
	protocol.TaskPlace
	// Values are its own of the matrix.
	Values map[string]string `json:"values"`
}

func (r *Record) taskStatus() *TaskStatus {
	if r.Task.Count == 0 {
		return nil
	}
	s := &TaskStatus{r.Task, map[string]string{}}
	for _, name := range r.Varied {
		s.Values[name] = r.Job.Env[name]
	}
	return s
}

// TaskLine is a task in the list of its array's.
type TaskLine struct {
	ID     string  `json:"id"`
	Index  int     `json:"index"`
	State  State   `json:"state"`
	Reason *Reason `json:"reason"`
	// Attempts is null unless the task has a result in this array.
	Attempts *int              `json:"attempts"`
	Values   map[string]string `json:"values"`
}

// TaskLines lists an array's tasks, without reading any.
func (r *Record) TaskLines(seen ArraySighting) []TaskLine {
	view, lines := *r, make([]TaskLine, r.Job.Tasks())
	view.followLanes(seen.Lanes)
	unbegun := r.TaskRecord(0, nil, time.Time{})
	for index := range lines {
		lines[index] = TaskLine{spec.TaskID{Array: r.ID, Index: index}.String(), index, unbegun.State, orNull(unbegun.Reason), nil, r.Job.Matrix.Values(index)}
		if !r.Retry.Only.Has(index) {
			lines[index].State, lines[index].Reason = Succeeded, nil
		}
	}
	for _, h := range seen.InHand {
		if lane, _ := view.LaneOf(h.Lane); lane.State == Running && h.Task >= 0 && h.Task < len(lines) {
			lines[h.Task].State = Running
		}
	}
	for _, t := range seen.Tallies {
		if t.Task < len(lines) {
			lines[t.Task].State, lines[t.Task].Reason, lines[t.Task].Attempts = State(t.State), orNull(Reason(t.Reason)), &t.Attempts
		}
	}
	return lines
}
