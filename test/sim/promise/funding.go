package promise

import "time"

// taskMargin is what the manual lets an array add to the time that it expects a task to take.
const taskMargin = 1.1

// slowestTask is the most that an array can expect a task to take. It is zero for any other job.
func (j *job) slowestTask() (slowest time.Duration) {
	if j == nil || j.Tasks == 0 {
		return 0
	}
	for _, task := range j.tasks {
		took := j.TaskTime + min(task.delayed, time.Hour)
		for _, run := range task.runs {
			took += run.charged()
		}
		slowest = max(slowest, took)
	}
	return max(slowest, j.TaskTime, j.parent.slowestTask())
}

// checkFinishedWork demands that an array which its budget has stopped finished what that would have paid for one task at a time.
// A task that failed or was cancelled, a preemption, long delays and a cap each excuse it, as they use money in their own ways.
func (a *Auditor) checkFinishedWork(j *job, finished int) {
	var usdPerHour float64
	for _, vm := range a.vmsOf(j) {
		if !vm.preemptedAt.IsZero() {
			return
		}
		usdPerHour = max(usdPerHour, vm.USDPerHour)
	}
	for _, task := range j.tasks {
		if task.record.count("failed") > 0 || task.record.State == "cancelled" {
			return
		}
	}
	if j.parent != nil || j.delayed > allowedDelay || a.caps != (Caps{}) || usdPerHour == 0 {
		return
	}
	// One start is for learning how long a task takes, and one for the rest.
	hours := j.Budget/usdPerHour - (2*leastLife + j.delayed).Hours()
	could := min(int(hours/(taskMargin*j.TaskTime.Hours())), j.Tasks)
	j.heldToBudget = could > 0
	if finished < could {
		a.breach(FinishedWork, j.id, "%s finished %d tasks, and its budget of $%.2f pays for %d", j.id, finished, j.Budget, could)
	}
}
