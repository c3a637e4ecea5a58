package array

import (
	"cmp"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// An array's budget is handed out to its lanes, whose run limits keep it. A lane gets enough to finish whole tasks, or is
// not opened. What a lane cannot turn into a finished task comes back when it is released, and is handed out again.

// taskMargin allows for a task that takes a little longer than it was judged to.
const taskMargin = 1.1

// nearlyAsMany is the share of the most tasks that more lanes must still finish. Each lane costs a boot, and saves time.
const nearlyAsMany = 0.95

func (r *Record) mayFund() bool { return r.Job.Budget > 0 && !r.Closing && !r.CancelRequested }

// taskTimes covers the tasks of the array, and of those that it continues.
func (r *Record) taskTimes() protocol.TaskTimes {
	times := r.Retry.TaskTimes
	for _, lane := range r.Lanes {
		times = times.Plus(lane.Tasks.Times)
	}
	return times
}

// expectedTaskTime is zero while it is unknown. It is never less than work, as the quickest tasks are the first to end.
func (r *Record) expectedTaskTime() spec.Duration {
	times := r.taskTimes()
	if r.Job.Work == 0 && !times.Fair(r.Job.Timeout) {
		return 0
	}
	return max(r.Job.Work, times.Longest)
}

// unbegunTasks may count some that a lane has begun and not told of.
func (r *Record) unbegunTasks() int {
	if r.Drained {
		return 0
	}
	tasks := r.tasksToRun()
	for _, lane := range r.Lanes {
		tasks -= lane.Tasks.Begun
	}
	return max(tasks, 0)
}

// freeMoney is what no lane has spent, or may yet spend.
func (r *Record) freeMoney() float64 {
	money := r.BudgetLeft()
	for _, lane := range r.Lanes {
		if lane.Released {
			money -= lane.MostUSD
		} else {
			money -= float64(lane.Budget)
		}
	}
	return money
}

// candidate is a lane that could be opened, and what it would cost.
type candidate struct {
	Lane
	// inHand counts the tasks that earlier lanes with its number have begun, and that only it can finish.
	inHand int
	// startUSD is for booting and for saving. turnUSD is for one task in each of its slots.
	startUSD, turnUSD float64
}

// waitingLanes returns those that have work to do and only lack money. Those with tasks in hand come first.
func (d *decider) waitingLanes() (waiting []candidate) {
	inHand := map[int]int{}
	for _, h := range d.seen.InHand {
		inHand[h.Lane]++
	}
	unbegun := d.unbegunTasks()
	unlisted := len(d.Lanes) > 0 && d.seen.InHand == nil
	opened, troubled := 0, false
	for _, lane := range d.Lanes {
		opened = max(opened, lane.Number+1)
		troubled = troubled || (lane.State == job.Failed && lane.Reason != job.ReasonBudget)
	}
	for number := range opened {
		last, _ := d.LaneOf(number) // Lanes are opened in the order of their numbers.
		if last.Reason == job.ReasonBudget && (unbegun > 0 || inHand[number] > 0 || unlisted) {
			waiting = append(waiting, candidate{Lane: Lane{ID: spec.RetryID(last.ID), Number: number, Shape: last.Shape}, inHand: inHand[number]})
		}
	}
	slices.SortStableFunc(waiting, func(a, b candidate) int { return cmp.Compare(b.inHand, a.inHand) })
	// Whatever else has ended a lane would end each new one in turn.
	for number := opened; number < len(d.Planned) && unbegun > 0 && !troubled; number++ {
		waiting = append(waiting, candidate{Lane: Lane{ID: protocol.LaneID(d.ID, number), Number: number, Shape: d.Planned[number]}})
	}
	return waiting
}

// cannotFundYet reports whether money is about to come back, or it is unknown which lanes have tasks to finish.
func (d *decider) cannotFundYet() bool {
	ending := slices.ContainsFunc(d.Lanes, func(l Lane) bool { return l.over() && !l.Released })
	return ending || (len(d.Lanes) > 0 && d.seen.InHand == nil)
}

// fundLanes opens the lanes with which the free money finishes the most tasks.
func (d *decider) fundLanes() {
	waiting, money := d.waitingLanes(), d.freeMoney()
	if len(waiting) == 0 || d.cannotFundYet() {
		return
	}
	taskTime := d.expectedTaskTime()
	var turns []int
	if taskTime > 0 {
		d.price(waiting, time.Duration(float64(taskTime)*taskMargin))
		turns = bestTurns(waiting, money, d.unbegunTasks())
	} else {
		// All that is known of a task is that its timeout ends it.
		d.price(waiting, time.Duration(d.Job.Timeout))
		turns = oneTurnEach(waiting, money, d.unbegunTasks())
	}
	trial := taskTime == 0
	if len(turns) == 0 && d.worthATry(waiting[0], money) {
		// Held to a work that is set too high, it would boot a VM for every task.
		turns, taskTime = []int{1}, cmp.Or(d.taskTimes().Longest, taskTime)
	}
	needs, total := make([]float64, len(turns)), 0.0
	for i := range turns {
		needs[i] = waiting[i].startUSD + float64(turns[i])*waiting[i].turnUSD
		total += needs[i]
	}
	for i, need := range needs {
		lane := waiting[i].Lane
		lane.Budget, lane.TaskTime = spec.USD(max(money*need/total, spec.LeastUSD)), taskTime
		lane.Trial = trial && len(turns) < len(waiting)
		d.Lanes = append(d.Lanes, lane)
	}
}

// worthATry reports whether one lane gets all the money, though that is not sure to finish a task.
func (d *decider) worthATry(first candidate, money float64) bool {
	if len(d.Lanes) == 0 {
		return true // It may also find something cheaper than its first choice.
	}
	// Only a task that was timed counts, and without the margin. One that was begun may need far less.
	needs := time.Duration(d.taskTimes().Longest)
	if first.inHand > 0 {
		needs = 0
	}
	best, _ := d.bestOffer(first.Shape, d.policy.Market) // Without one the lane fails, and says why.
	return d.lanesReleased() && money >= max(d.timing().USDFor(best.Offer, needs), spec.LeastUSD)
}

func (d *decider) price(lanes []candidate, turn time.Duration) {
	for i := range lanes {
		if i > 0 && lanes[i].Slots == lanes[i-1].Slots {
			lanes[i].startUSD, lanes[i].turnUSD = lanes[i-1].startUSD, lanes[i-1].turnUSD
			continue
		}
		best, _ := d.bestOffer(lanes[i].Shape, d.policy.Market) // Without one the lane fails, and says why.
		lanes[i].turnUSD = turn.Hours() * best.USDPerHour
		lanes[i].startUSD = max(d.timing().USDFor(best.Offer, turn)-lanes[i].turnUSD, spec.LeastUSD)
	}
}

// oneTurnEach gives a turn to as many of the lanes as have a task to take, and can be paid for.
func oneTurnEach(lanes []candidate, money float64, unbegun int) (turns []int) {
	for _, lane := range lanes {
		//mutant:first-turn-cost
		money -= lane.startUSD + lane.turnUSD
		if money < 0 || (lane.inHand == 0 && unbegun <= 0) {
			break
		}
		unbegun -= max(lane.Slots-lane.inHand, 0)
		turns = append(turns, 1)
	}
	return turns
}

// bestTurns returns how many turns each of the first few lanes is paid for. It uses as many lanes as cost next to no tasks.
func bestTurns(lanes []candidate, money float64, unbegun int) (best []int) {
	most, allTasks := 0, unbegun
	for _, lane := range lanes {
		allTasks += lane.inHand
	}
	possible := len(oneTurnEach(lanes, money, unbegun))
	for count := 1; count <= possible; count++ {
		turns, finished := shareTurns(lanes[:count], money, unbegun)
		most = max(most, finished)
		if finished == most || (most < allTasks && float64(finished) >= nearlyAsMany*float64(most)) {
			best = turns
		}
	}
	return best
}

// shareTurns pays for the lanes' starts, and then for a turn of each in rotation until the money or the tasks run out.
func shareTurns(lanes []candidate, money float64, unbegun int) (turns []int, finished int) {
	tasks, slots, roundUSD := unbegun, 0, 0.0
	for _, lane := range lanes {
		//mutant:lane-start-cost
		money -= lane.startUSD
		tasks, slots, roundUSD = tasks+lane.inHand, slots+lane.Slots, roundUSD+lane.turnUSD
	}
	rounds := max(tasks/slots, 1)
	if float64(rounds)*roundUSD > money {
		rounds = max(int(money/roundUSD), 1)
	}
	money, finished = money-float64(rounds)*roundUSD, rounds*slots
	turns = slices.Repeat([]int{rounds}, len(lanes))
	for i, lane := range lanes {
		if finished < tasks && lane.turnUSD <= money {
			turns[i]++
			money, finished = money-lane.turnUSD, finished+lane.Slots
		}
	}
	return turns, min(finished, tasks)
}

// budgetFills reports whether the budget pays for a shared VM to see its tasks through. On smaller VMs less is lost if not.
func (r *Record) budgetFills(shape Shape, offer placement.Offer, timing placement.Timing) bool {
	needed := time.Duration(r.Job.Timeout).Hours()
	if taskTime := r.expectedTaskTime(); taskTime > 0 {
		turns := (r.tasksToRun()-1)/max(shape.Slots, 1) + 1
		needed = float64(turns) * taskMargin * time.Duration(taskTime).Hours()
	}
	return r.Job.Budget == 0 || timing.LeastUSD(offer)+needed*offer.USDPerHour <= r.BudgetLeft()
}
