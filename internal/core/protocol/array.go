package protocol

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Lane makes a job one of an array's lanes: its VM takes the array's tasks until none is left.
type Lane struct {
	Array string `json:"array"`
	// Number is its place among the array's Lanes, and Slots how many tasks it runs at once.
	Number int `json:"number"`
	Lanes  int `json:"lanes"`
	Slots  int `json:"slots"`
	// GPU and Timeout are each task's. The lane's job has those of the whole VM.
	GPU     spec.GPUs     `json:"gpu"`
	Timeout spec.Duration `json:"timeout"`
	// Only holds the tasks to run, in a retry. Earlier are the arrays that it repeats, newest first.
	Only    TaskSet  `json:"only,omitempty"`
	Earlier []string `json:"earlier,omitempty"`
	// Start is what a task without a checkpoint of its own starts from.
	Start []Snapshot `json:"start,omitempty"`
	// TaskTime is how long an array with a budget expects a task to take, if it can tell.
	TaskTime spec.Duration `json:"task_time,omitzero"`
	// Trial has the lane end once it has timed a fair sample of tasks, as other lanes wait for its money and for what it has learnt.
	Trial bool `json:"trial,omitzero"`
}

// LaneTasks is what a lane's agent tells of its tasks, by which a budget is shared out.
type LaneTasks struct {
	// Begun counts those that no earlier VM had taken.
	Begun int       `json:"begun,omitzero"`
	Times TaskTimes `json:"times,omitzero"`
}

// TaskPlace is a task's index, and the size of its array.
type TaskPlace struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Task is all that is known of a task. The lane that creates it owns the task, and rewrites it by generation match.
type Task struct {
	Version int `json:"version"`
	Lane    int `json:"lane"`
	// Inherited are the checkpoints that it started with.
	Inherited []Snapshot    `json:"inherited,omitempty"`
	Attempts  []TaskAttempt `json:"attempts,omitempty"`
	Cancelled bool          `json:"cancelled,omitzero"`
}

// Last returns the newest attempt, or nil. Copies of the task share it.
func (t Task) Last() *TaskAttempt {
	if len(t.Attempts) == 0 {
		return nil
	}
	return &t.Attempts[len(t.Attempts)-1]
}

// Resting reports whether no attempt of the task is under way, as far as it says.
func (t Task) Resting() bool {
	last := t.Last()
	return last == nil || last.Report.Ending != ""
}

// NoLane owns a task that was cancelled before any lane took it.
const NoLane = -1

// TaskAttempt is one run of a task's command.
type TaskAttempt struct {
	// Lane is the attempt of the lane during which it ran.
	Lane LaneAttempt `json:"shift"`
	// Offer has the task's share of the VM's price.
	Offer     placement.Offer `json:"offer"`
	StartedAt time.Time       `json:"started_at"`
	Report    Report          `json:"report"`
}

// LaneAttempt names one attempt of a lane: the time for which one VM takes its tasks.
type LaneAttempt struct {
	JobID   string `json:"job_id"`
	Launch  int    `json:"launch,omitzero"`
	Attempt int    `json:"attempt"`
}

// TaskSet has a bit for each task.
type TaskSet []byte

// NewTaskSet returns an empty set for an array of some size.
func NewTaskSet(count int) TaskSet { return make(TaskSet, (count+7)/8) }

// Add puts a task in the set.
func (s TaskSet) Add(index int) { s[index/8] |= 1 << (index % 8) }

// Has reports whether a task is in the set. No set at all stands for every task.
func (s TaskSet) Has(index int) bool {
	return len(s) == 0 || (index/8 < len(s) && s[index/8]&(1<<(index%8)) != 0)
}

// Len returns how many of an array's tasks are in the set.
func (s TaskSet) Len(count int) (n int) {
	if len(s) == 0 {
		return count
	}
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

// LaneID names a lane's job.
func LaneID(array string, number int) string { return fmt.Sprintf("%s.lane%d", array, number) }

var laneSuffix = regexp.MustCompile(`\.lane(\d+(?:\.r\d+)?)$`)

// CutLane undoes LaneID. The lane keeps the number of its retry; any other ID comes back whole, with no lane.
func CutLane(id string) (array, lane string) {
	if match := laneSuffix.FindStringSubmatch(id); match != nil {
		return strings.TrimSuffix(id, match[0]), match[1]
	}
	return id, ""
}

// TaskPrefix holds an array's Task documents. They are reports, and so notify.
func TaskPrefix(array string) string { return SignalPrefix + array + "/tasks/" }

// TaskName sorts by index.
func TaskName(task spec.TaskID) string {
	return fmt.Sprintf("%s%06d.json", TaskPrefix(task.Array), task.Index)
}

// SignalledTask returns the task that a document belongs to.
func SignalledTask(object string) (spec.TaskID, bool) {
	array, _ := SignalledJob(object)
	rest, isTask := strings.CutPrefix(object, TaskPrefix(array))
	index, err := strconv.Atoi(strings.TrimSuffix(rest, ".json"))
	return spec.TaskID{Array: array, Index: index}, isTask && err == nil && index >= 0
}

// InHand is an empty object that a lane writes before it takes a task, and deletes once the task is over or another's.
// So the lane's next VM finds its unfinished tasks without reading every one.
type InHand struct{ Lane, Task int }

// InHandPrefix holds those of every lane, in the data bucket.
func InHandPrefix(array string) string { return "lanes/" + array + "/" }

// LanePrefix holds those of one lane.
func LanePrefix(array string, lane int) string {
	return fmt.Sprintf("%s%d/", InHandPrefix(array), lane)
}

// Name returns the object's.
func (h InHand) Name(array string) string { return LanePrefix(array, h.Lane) + strconv.Itoa(h.Task) }

// ParseInHand reads what Name wrote.
func ParseInHand(array, name string) (h InHand, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(name, InHandPrefix(array)), "%d/%d", &h.Lane, &h.Task)
	return h, err == nil
}

// Tally is an empty object whose name says how a task ended, so that one listing sums an array up.
// It is written last, after the task's result.
type Tally struct {
	Task, Attempts int
	State, Reason  string
}

// TallyPrefix holds an array's tallies, in the data bucket.
func TallyPrefix(array string) string { return "tallies/" + array + "/" }

// Name returns the object's.
func (t Tally) Name(array string) string {
	return fmt.Sprintf("%s%06d/%d/%s.%s", TallyPrefix(array), t.Task, t.Attempts, t.State, t.Reason)
}

// Succeeded reports whether the task's last attempt has its artifacts.
func (t Tally) Succeeded() bool { return t.State == string(EndSucceeded) }

// Tallied reports whether a task is among tallies, which are in the order of their names.
func Tallied(tallies []Tally, task int) bool {
	_, found := slices.BinarySearchFunc(tallies, task, func(t Tally, index int) int { return t.Task - index })
	return found
}

// ParseTally reads what Name wrote.
func ParseTally(array, name string) (t Tally, ok bool) {
	var ending string
	_, err := fmt.Sscanf(strings.TrimPrefix(name, TallyPrefix(array)), "%d/%d/%s", &t.Task, &t.Attempts, &ending)
	t.State, t.Reason, ok = strings.Cut(ending, ".")
	return t, ok && err == nil && t.Task >= 0
}

// TaskArtifactPrefix holds the artifacts of an array's tasks, among those of its retries.
func TaskArtifactPrefix(array string) string { return "artifacts/" + array + "." }

// OverPrefix holds an empty object for each of an array's lanes that is released, in the control bucket.
func OverPrefix(array string) string { return "arrays/" + array + "/" }

const tasksScheme = "tasks:"

// TasksAddress stands, among a job's inputs, for the artifacts of an array and of those that it repeats.
func TasksAddress(arrays []string) string { return tasksScheme + strings.Join(arrays, ",") }

// AddressedArrays reads what TasksAddress wrote.
func AddressedArrays(address string) ([]string, bool) {
	list, ok := strings.CutPrefix(address, tasksScheme)
	return strings.Split(list, ","), ok
}
