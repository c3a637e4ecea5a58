package job

import (
	"cmp"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// A lane spends its part of a budget only on VMs that can finish a task. Otherwise it ends, and its array gets the money back.

// tasksTold adds up what the agents of a lane have told of their tasks.
func (r *Record) tasksTold() (all protocol.ShiftTasks) {
	for _, a := range r.Attempts {
		all.Begun += a.Report.Tasks.Begun
		all.Times = all.Times.Plus(a.Report.Tasks.Times)
	}
	return all
}

// finishesATask reports whether some money pays for a lane's VM to start, and run one task to its end.
func (d *decider) finishesATask(offer placement.Offer, money float64) bool {
	taskTime := time.Duration(max(d.Lane.TaskTime, d.tasksTold().Times.Longest))
	return d.timing().USDFor(offer, taskTime) <= money+rounding
}

// fitForATask leaves out the offers that are too dear for that, unless all are.
func (d *decider) fitForATask(ranked []placement.Estimate) []placement.Estimate {
	if d.Lane == nil || d.Job.Budget == 0 {
		return ranked
	}
	money := d.budgetPurse().left
	fit := without(ranked, func(e placement.Estimate) bool { return !d.finishesATask(e.Offer, money) })
	if len(fit) == 0 {
		return ranked
	}
	return fit
}

// handsMoneyBack reports whether a lane that has had a VM should leave its money to the array, rather than ask for another.
func (d *decider) handsMoneyBack() bool {
	if d.Lane == nil || d.Job.Budget == 0 || len(d.Attempts) == 0 {
		return false
	}
	learnt := d.tasksTold().Times
	if d.Lane.Trial && learnt.Fair(d.Lane.Timeout) {
		return true
	}
	// A new lane would not know of a lost VM, so the task that took it down would never be given up.
	if d.lastAttempt().Outcome == OutcomeLost || d.spare() != nil || cmp.Or(d.Lane.TaskTime, learnt.Longest) == 0 {
		return false
	}
	money := d.budgetPurse().left
	offers := d.policy.Market.Offers(d.Job.Need())
	return !slices.ContainsFunc(offers, func(c placement.Choice) bool { return d.finishesATask(c.Offer, money) })
}
