package promise

import "time"

const (
	// mostPartialTime is how long the manual lets the VMs of incomplete groups bill, for each node.
	mostPartialTime = time.Hour
	// regions is how many the simulated cloud has.
	regions = 2
	// quotasInARegion is how many machines a group may find there.
	quotasInARegion = 2
)

// OverQuota notes that a node was refused by a quota which has no room for its whole group.
func (a *Auditor) OverQuota(id string, launch int) {
	a.Refused(id)
	j := a.job(id)
	j.overQuota[launch] = true
	// A fault may hide the refusal, or another node's may be heard first.
	onlyQuota := j.faults == 0
	if onlyQuota && len(j.overQuota) > regions*quotasInARegion {
		a.breach(NeverOverBudget, id, "%s can never fit its quota, and has asked %d times", id, len(j.overQuota))
	}
}

// Faulted notes that a fault other than a small quota has struck a job.
func (a *Auditor) Faulted(id string) { a.job(id).faults++ }

// ownBill is the most hours that the controller can think a job's own VMs, or its lanes', have billed.
func (a *Auditor) ownBill(j *job) (hours float64) {
	for _, vm := range a.vms {
		if j.owns(vm) && !vm.startedAt.IsZero() {
			hours += vm.cost()/vm.USDPerHour + (2*clockSlack + a.job(vm.Job).delayed).Hours()
		}
	}
	return hours
}

func (a *Auditor) spentOnPartialTries(j *job) bool {
	hours := a.ownBill(j)
	return j.nodes() > 1 && hours >= mostPartialTime.Hours()*float64(j.nodes())
}

// reachedCeiling reports whether a job without a budget, or its array, may be stopped for what it has cost.
func (a *Auditor) reachedCeiling(j *job) bool {
	hours := a.ownBill(j.root())
	return j.root().Budget == 0 && hours >= (j.Timeout+time.Hour).Hours()*float64(j.nodes())
}

// checkCeiling demands that a job without a budget stays within the most that it was said to cost.
func (a *Auditor) checkCeiling(j *job) {
	if j.array != nil || j.Budget > 0 || j.record.ID == "" {
		return
	}
	var spent float64
	for _, vm := range a.vms {
		if j.owns(vm) && (!vm.unwanted || a.job(vm.Job).launch(vm.seat()).holder == vm) {
			spent += vm.cost()
		}
	}
	if spent > j.record.CeilingUSD {
		a.breach(NeverOverBudget, j.id, "%s has spent $%.2f, and was to cost at most $%.2f", j.id, spent, j.record.CeilingUSD)
	}
}
