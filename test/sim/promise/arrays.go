package promise

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

var memberID = regexp.MustCompile(`^(.+?)\.(?:(\d+)|lane\d+(?:\.r\d+)?)$`)

// adopt gives a task or a lane what it has from its array.
func (a *Auditor) adopt(j *job) {
	words := memberID.FindStringSubmatch(j.id)
	if words == nil {
		return
	}
	array := a.job(words[1])
	j.array, j.isTask, j.delayed = array, words[2] != "", array.delayed
	j.Terms = Terms{Timeout: array.Timeout, Unfit: array.Unfit, After: array.After, Client: array.Client}
	if !j.isTask {
		array.lanes = append(array.lanes, j)
		return
	}
	if j.Retries, array.tasks = array.Retries, append(array.tasks, j); array.parent != nil {
		j.parent = a.job(array.parent.id + "." + words[2])
		j.promisedStep = j.parent.promisedStep
	}
}

func (j *job) isLane() bool { return j.array != nil && !j.isTask }

// root is the job that its user submitted.
func (j *job) root() *job {
	if j.array != nil {
		return j.array
	}
	return j
}

// owns reports whether a VM is the job's, or one of its lanes'.
func (j *job) owns(vm *VM) bool {
	return vm.Job == j.id || slices.ContainsFunc(j.lanes, func(lane *job) bool { return lane.id == vm.Job })
}

// done reports whether a task has succeeded, in its array or in one that it repeats.
func (j *job) done() bool { return j != nil && (j.record.State == "succeeded" || j.parent.done()) }

// dismissed reports whether a lane may have been found needless.
func (j *job) dismissed() bool {
	return j.isLane() && slices.ContainsFunc(j.array.lanes, func(lane *job) bool { return lane.record.State == "succeeded" })
}

func (j *job) laneFailed(reason string) bool {
	return slices.ContainsFunc(j.root().lanes, func(lane *job) bool { return lane.record.Reason == reason })
}

// checkTaskStart is for a task's run that is not yet among its runs.
func (a *Auditor) checkTaskStart(j *job, run *Run) {
	if j.parent.done() {
		a.breach(NoDoubleRun, j.id, "%s runs, though it succeeded before its array was retried", j.id)
	}
	running := 1
	for _, task := range j.array.tasks {
		for _, other := range task.runs {
			sameSlot := other.VM == run.VM && other.Slot == run.Slot
			if j.array.reused = j.array.reused || (sameSlot && task != j); !other.endedAt.IsZero() {
				continue
			}
			if running, j.array.shared = running+1, j.array.shared || other.VM == run.VM; sameSlot {
				a.breach(NoDoubleRun, j.id, "%s and %s have the same GPU of %s", j.id, task.id, run.VM.Name)
			}
		}
	}
	if running > j.array.Parallel {
		a.breach(WithinTheCaps, j.id, "%d tasks of %s run at once, with parallel: %d", running, j.array.id, j.array.Parallel)
	}
}

// checkArrayVerdict demands that the tasks bear out their array's final state.
func (a *Auditor) checkArrayVerdict(j *job) {
	r := j.record
	cancelled := len(a.cancels(j)) > 0
	var undone, unbegun int
	explained := r.State == "cancelled" && cancelled
	for index := range j.Tasks {
		task := a.job(fmt.Sprintf("%s.%d", j.id, index))
		if len(task.runs) > 0 && task.result == nil {
			a.breach(NoLostJob, j.id, "%s is over, and %s has run and has no result", j.id, task.id)
		}
		if !task.done() {
			undone++
		}
		if !task.done() && task.result == nil {
			unbegun++
		}
		explained = explained || (task.record.State == r.State && task.record.Reason == r.Reason)
	}
	blocked := r.State == "failed" && (j.laneFailed(r.Reason) || a.reachedCeiling(j) || (r.Reason == "dependency" && a.mayGiveUp(j)))
	switch {
	case (r.State == "succeeded") != (undone == 0):
		a.breach(NoFalseSuccess, j.id, "%s has %s, with %d of its tasks not done", j.id, r.State, undone)
	case unbegun > 0 && !blocked && !cancelled:
		a.breach(NoLostJob, j.id, "%s has %s without cause to leave %d tasks unbegun", j.id, r.State, unbegun)
	case undone > 0 && !explained && !blocked:
		a.breach(NoLostJob, j.id, "%s ended as %s %s without cause", j.id, r.State, r.Reason)
	case r.Reason == "budget" && !a.spentMostOf(j) && !a.reachedCeiling(j):
		a.breach(NoLostJob, j.id, "%s was stopped with much of its budget left", j.id)
	case r.Reason == "budget":
		a.checkFinishedWork(j, j.Tasks-undone)
	}
}

// laneTimeout is the longest that the manual lets a lane's VM take tasks, beside the last one's timeout.
const laneTimeout = 24 * time.Hour
