package job

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// plan ends the job, or sees that it has a VM and that the VM has its order.
func (d *decider) plan() {
	d.noteDrops()
	d.noteYield()
	if runner := d.runner(); runner != nil {
		d.planAround(runner)
		return
	}
	if scout := d.findLaunch(func(l *Launch) bool { return l.Scout && l.wanted() }); scout != nil {
		scout.retire("the move is off")
	}
	if d.Scouting = (Search{}); d.conclude() || d.awaitsOthers() || d.held() {
		return
	}
	next := d.spare()
	if next == nil && !d.awaitsRoom() && d.admitted() {
		next = d.search()
	}
	if next == nil {
		d.concludeSearch()
		return
	}
	order := d.nextOrder()
	if d.Lane != nil {
		order.Dropped, order.Lost = d.Dropped, d.lostAttempts()
	}
	for _, l := range d.group(next) {
		order.Sequence, order.StopAt = l.Order.Sequence+1, l.Order.StopAt
		l.Order = order
	}
	d.startAttempt(next)
}

// nextOrder is the order for the job's next attempt.
func (r *Record) nextOrder() protocol.Order {
	h := r.history()
	return protocol.Order{
		Attempt: len(r.Attempts) + 1, TimeLeft: spec.Duration(r.timeLeft()), Image: r.Image,
		Restore: snapshotsOf(h.usable), PassedOver: snapshotsOf(h.keptAside()),
	}
}

// standBy tells a new launch what it can fetch while its predecessor saves. That goes out with the insert, and is
// not brought up to date: another write to the VM's metadata could hold up the order that starts the attempt.
func (d *decider) standBy(l *Launch) {
	l.Order.FetchAhead, l.Order.Image = true, d.Image
	if d.Lane == nil { // A lane's snapshots only mark its progress.
		l.Order.Restore = d.Snapshots()
	}
}

// roams reports whether the job may have a second VM beside the one that runs it. A group would need twice its quota.
func (d *decider) roams() bool { return !d.grouped() && !d.policy.Caps.Any() }

// awaitsRoom reports whether a job that does not roam has earlier VMs in the way. Only a cap makes it wait for a delete that fails.
func (d *decider) awaitsRoom() bool {
	return !d.roams() && d.findLaunch(func(l *Launch) bool {
		return l.mayBill() && (d.policy.Caps.Any() || (l.gotVM() && l.StoppedAt.IsZero() && l.DeleteError == ""))
	}) != nil
}

// command changes the order of each node that may be running beside a launch.
func (d *decider) command(runner *Launch, change func(*protocol.Order)) {
	for _, l := range d.group(runner) {
		changed := l.Order
		if change(&changed); d.mayRun(l) && !reflect.DeepEqual(changed, l.Order) {
			l.Order = changed
			l.Order.Sequence++
		}
	}
}

// planAround handles a job that is, or may be, running. No other launch gets an attempt meanwhile.
func (d *decider) planAround(runner *Launch) {
	if d.CancelRequested {
		//mutant:order-stop
		d.command(runner, func(o *protocol.Order) { o.Stop = true })
		for _, l := range d.group(runner) {
			l.StopOrderedAt = cmp.Or(l.StopOrderedAt, d.now)
		}
		if spare := d.findLaunch(func(l *Launch) bool { return l.Number != runner.Number && l.wanted() }); spare != nil {
			spare.retire("the job was cancelled")
		}
		return
	}
	d.command(runner, func(o *protocol.Order) { o.Dropped, o.Yield = d.Dropped, d.Share.Yielding })
	a := d.liveAttempt(runner)
	if !runner.Preempted {
		if d.leaveIfTooDear(runner, a); d.Job.Deadline > 0 && d.roams() {
			d.considerMove(runner, a)
		}
		return
	}
	// A successor boots while the preempted VM saves, unless the command has already finished.
	if d.roams() && a != nil && a.Report.Phase != protocol.PhasePublishing &&
		d.count(OutcomePreempted) < d.policy.MaxPreemptions && d.spare() == nil && d.findLaunch((*Launch).awaitsVoid) == nil {
		if successor := d.search(); successor != nil {
			d.standBy(successor)
		}
	}
}

// conclude ends a job that must not run again, and reports whether it did.
func (d *decider) conclude() bool {
	var last Attempt
	if a := d.lastAttempt(); a != nil {
		last = *a
	}
	switch failures := d.failures(); {
	case last.Outcome == OutcomeSucceeded:
		d.finish(Succeeded, "", "the command exited 0 and its artifacts are saved")
	case last.Report.Ending == protocol.EndUnmet:
		d.finish(Failed, ReasonDependency, last.Message)
	case failures > d.Job.Retries && failures > 1:
		d.finish(Failed, ReasonExit, fmt.Sprintf("%s, and it has failed %d times", last.Message, failures))
	case failures > d.Job.Retries:
		d.finish(Failed, ReasonExit, last.Message)
	case d.CancelRequested:
		d.finish(Cancelled, "", "cancelled on request")
	case last.Report.Ending == protocol.EndIdle && d.Job.Idle == 0:
		d.finish(Failed, ReasonIdle, fmt.Sprintf("the job was stopped, as it used no GPU and next to no CPU, disk or network, and printed nothing, for %s; "+
			`if it waits on purpose, give it "idle: never"`, last.Report.Idle))
	case last.Report.Ending == protocol.EndIdle:
		d.finish(Failed, ReasonIdle, fmt.Sprintf("the job was stopped, as its GPUs did nothing for %s", d.Job.Idle))
	case last.Report.Ending == protocol.EndTimedOut || d.timeLeft() < time.Millisecond:
		d.finish(Failed, ReasonTimeout, fmt.Sprintf("the job reached its timeout of %s", d.Job.Timeout))
	case d.handsMoneyBack():
		d.finish(Failed, ReasonBudget, "it has left the rest of its money to its array")
	case d.broke():
		d.finish(Failed, ReasonBudget, d.brokeMessage())
	case d.count(OutcomePreempted) > d.policy.MaxPreemptions:
		d.finish(Failed, ReasonPreemptions, fmt.Sprintf("preempted %d times; consider capacity: on-demand", d.count(OutcomePreempted)))
	case d.stall().hopeless(d.policy) && !d.canTurnToOnDemand():
		d.finish(Failed, ReasonPreemptions, fmt.Sprintf("%s; %s", d.stall(), stallAdvice))
	case d.lostTooMany():
		d.finish(Failed, ReasonInfrastructure, fmt.Sprintf("%d VMs were lost; the last: %s", d.count(OutcomeLost), last.Message))
	}
	return d.State.Final()
}

func (d *decider) finish(state State, reason Reason, message string) {
	d.State, d.Reason, d.Message, d.FinishedAt = state, reason, message, d.now
	d.Search, d.Hold, d.Pace = Search{}, Hold{}, Pace{}
	for i := range d.Launches {
		d.Launches[i].retire("the job is over")
	}
}
