package job

import (
	"cmp"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	// shiftLength is how long a lane's VM takes new tasks. It is then replaced, so that its run limit stays of use.
	shiftLength = 24 * time.Hour
	// worthSharing is the share of a task's price that a larger VM must get under: it bills in full until its last task ends.
	worthSharing = 0.98
)

// Shape is the VM of a lane.
type Shape struct {
	// Slots is how many tasks run on it at once.
	Slots int       `json:"slots"`
	GPU   spec.GPUs `json:"gpu"`
}

// laneJob is the array's job, grown to a shape.
func (r *Record) laneJob(shape Shape) spec.Job {
	j, slots := r.Job, spec.Size(shape.Slots)
	j.GPU, j.After = shape.GPU, nil
	j.CPUs, j.Memory, j.Disk = j.CPUs*shape.Slots, max(j.Memory, j.ShmSize)*slots, min(j.Disk*slots, spec.MaxSize)
	return j
}

// LaneRecord returns a record that stands for a lane of some shape, before it has run.
func (r *Record) LaneRecord(shape Shape) *Record {
	return &Record{Job: r.laneJob(shape), Lane: &protocol.Lane{Slots: shape.Slots, GPU: r.Job.GPU}}
}

// BestOffer is what a lane of a shape would ask for first.
func (r *Record) BestOffer(shape Shape, market placement.Market) (placement.Estimate, bool) {
	lane := r.LaneRecord(shape)
	ranked := market.Rank(lane.Job.Need(), lane.Workload(market.Timing), nil, r.SubmittedAt)
	if len(ranked) == 0 {
		return placement.Estimate{}, false
	}
	return ranked[0], true
}

// Shapes divides the tasks that may run at once among VMs, at the lowest price for each.
func (r *Record) Shapes(policy Policy) (shapes []Shape) {
	for left := min(r.Job.Parallel, r.Retry.Only.Len(r.Job.Tasks())); left > 0; {
		shape := r.bestShape(left, policy)
		shapes, left = append(shapes, slices.Repeat([]Shape{shape}, left/shape.Slots)...), left%shape.Slots
	}
	return shapes
}

func (r *Record) bestShape(tasks int, policy Policy) Shape {
	each, market := r.Job.GPU[0], policy.Market
	best, bestTier, bestUSD := Shape{Slots: 1, GPU: r.Job.GPU}, 0, 0.0
	for _, gpus := range market.Catalog.GPUCounts(each.Model) {
		shape := Shape{Slots: min(tasks, each.Fitting(gpus)), GPU: spec.GPUs{{Model: each.Model, Count: gpus}}}
		offer, sold := r.BestOffer(shape, market)
		// A task's cpus and memory may leave room for fewer.
		for ; !sold && shape.Slots > 1; offer, sold = r.BestOffer(shape, market) {
			shape.Slots--
		}
		limit, least := policy.Caps.For(r.Job.Labels), market.Timing.LeastUSD(offer.Offer)
		tooLarge := (limit.GPUs > 0 && gpus > limit.GPUs) || (limit.MonthlyUSD > 0 && least > limit.MonthlyUSD) ||
			!r.budgetFills(shape, offer.Offer, market.Timing)
		if !sold || shape.Slots == 0 || (gpus > each.Count && (shape.Slots == 1 || tooLarge)) {
			continue
		}
		if usd := offer.USDPerHour / float64(shape.Slots); bestUSD == 0 || offer.Tier < bestTier || (offer.Tier == bestTier && usd < worthSharing*bestUSD) {
			best, bestTier, bestUSD = shape, offer.Tier, usd
		}
	}
	// A smaller VM is better than none, unless a deadline counts on every slot.
	switch {
	case best.GPU[0].Count == each.Count:
		best.GPU = r.Job.GPU
	case r.Job.Deadline == 0:
		best.GPU = slices.Concat(best.GPU, r.Job.GPU)
	}
	return best
}

// LaneSubmission returns the job of one of the array's lanes.
func (r *Record) LaneSubmission(place int) protocol.Submission {
	lane, slots, lanes := r.Array.Lanes[place], 0, 0
	for _, other := range r.Array.Lanes {
		if other.Number == lanes {
			slots, lanes = slots+other.Slots, lanes+1
		}
	}
	turns := spec.Duration((r.Retry.Only.Len(r.Job.Tasks())-1)/slots + 1)
	j := r.laneJob(lane.Shape)
	j.ID, j.Budget = lane.ID, lane.Budget
	j.Work *= min(turns, spec.Duration(spec.MaxTimeout)/max(j.Work, 1))
	// Time to take its share of the tasks, and then to finish the last. Under a monthly cap it holds the money for that.
	taking := min(turns-1, spec.Duration(shiftLength)/j.Timeout+1) * j.Timeout
	j.Timeout += min(taking+spec.Duration(runLimitAllowance), spec.Duration(shiftLength))
	return protocol.Submission{
		Version: protocol.VersionFor(r.Job), Job: j, PublishedAt: r.SubmittedAt, Sources: protocol.Sources{Artifacts: r.Sources.Artifacts, Ancestors: r.Sources.Ancestors},
		Lane: &protocol.Lane{
			Array: r.ID, Number: lane.Number, Lanes: lanes, Slots: lane.Slots, GPU: r.Job.GPU, Timeout: r.Job.Timeout,
			Only: r.Retry.Only, Earlier: r.Retry.Earlier, Start: r.Sources.Snapshots, TaskTime: lane.TaskTime, Trial: lane.Trial,
		},
	}
}

// Devices says how the GPUs of a machine are divided among the job's commands.
func (r *Record) Devices(machine placement.Machine) protocol.Devices {
	wanted, slots := r.Job.GPU, 1
	if r.Lane != nil {
		wanted, slots = r.Lane.GPU, r.Lane.Slots
	}
	fits := func(g spec.GPU) bool { return g.Model == machine.GPU && g.Count <= machine.GPUs }
	exact := slices.IndexFunc(wanted, func(g spec.GPU) bool { return fits(g) && (slots > 1 || g.Count == machine.GPUs) })
	each := wanted[max(exact, 0)]
	if r.Lane == nil && each.Profile == "" {
		return protocol.Devices{}
	}
	return protocol.Devices{Slots: max(min(slots, each.Fitting(machine.GPUs)), 1), Each: each.Count, Profile: each.Profile}
}

// noteDrops remembers the tasks that a lane is told to cancel.
func (d *decider) noteDrops() {
	for _, index := range d.seen.Drop {
		if !slices.Contains(d.Dropped, index) {
			d.Dropped = append(slices.Clip(d.Dropped), index)
		}
	}
}

func (r *Record) lostAttempts() (numbers []int) {
	for _, a := range r.Attempts {
		if a.Outcome == OutcomeLost {
			numbers = append(numbers, a.Number)
		}
	}
	return numbers
}

// OnlyALane refuses a command that is for an array or a task.
func (r *Record) OnlyALane(verb string) error {
	return problem("%q is only a lane of the array %q; %s that, or one of its tasks", r.ID, r.Lane.Array, verb)
}

// Closed ends a task's last attempt, if it went unreported with an attempt of this lane that is over.
func (r *Record) Closed(task protocol.Task) protocol.Task {
	if task.Resting() || r.Holds(task) {
		return task
	}
	task.Attempts = slices.Clone(task.Attempts)
	last := task.Last()
	own := r.Attempts[last.Shift.Attempt-1]
	ending := map[Outcome]protocol.Ending{OutcomePreempted: protocol.EndPreempted, OutcomeCancelled: protocol.EndCancelled}[own.Outcome]
	last.Report.Ending, last.Report.Message = cmp.Or(ending, protocol.EndBroken), own.Message
	task.Cancelled = task.Cancelled || ending == protocol.EndCancelled
	return task
}

// Holds reports whether a VM of this lane may be at work on a task.
func (r *Record) Holds(task protocol.Task) bool {
	last := task.Last()
	if last == nil {
		return false
	}
	n := last.Shift.Attempt
	return n < 1 || n > len(r.Attempts) || r.Attempts[n-1].Outcome == ""
}
