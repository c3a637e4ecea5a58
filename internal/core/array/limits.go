package array

import (
	"cmp"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Beyond says why the operator's caps could never admit the array, or is empty.
func (r *Record) Beyond(policy job.Policy) string {
	oneTask := job.Record{Base: r.Base}
	return cmp.Or(oneTask.Beyond(policy), r.tooSlow(policy))
}

// tooSlow says why the array cannot meet its deadline under the cap, or is empty.
func (r *Record) tooSlow(policy job.Policy) string {
	gpus := policy.Caps.For(r.Job.Labels).GPUs
	if r.Job.Deadline == 0 || gpus == 0 || r.Job.GPU[0].Count == 0 {
		return ""
	}
	atOnce := max(min(r.Job.GPU[0].Fitting(gpus), r.Job.Parallel), 1)
	turns := (r.Job.Tasks()-1)/atOnce + 1
	if (r.Job.Deadline-spec.Duration(policy.Market.Timing.Restart))/spec.Duration(turns) >= r.Job.Work {
		return ""
	}
	return fmt.Sprintf("deadline: %s is impossible, as the cap of %d GPUs runs %d tasks at once, and %d of %s take %d turns",
		r.Job.Deadline, gpus, atOnce, r.Job.Tasks(), r.Job.Work, turns)
}

// MostUSD is the most that the array's VMs may cost: its budget, or else each task's allowed time on the dearest offer.
func (r *Record) MostUSD(policy job.Policy) float64 {
	var eachTask, emptySlots float64
	for _, shape := range r.Shapes(policy) {
		var mostEmpty float64
		for _, offer := range policy.Market.Offers(r.laneJob(shape).Need()) {
			machine, _ := policy.Market.Catalog.Machine(offer.Machine) // The offer is the catalog's.
			share := offer.USDPerHour / float64(protocol.Divide(machine, r.Job.GPU, shape.Slots).Slots)
			// A shared VM bills in full while its last task runs.
			eachTask, mostEmpty = max(eachTask, share), max(mostEmpty, offer.USDPerHour-share)
		}
		emptySlots += mostEmpty
	}
	return r.MostUSDAt(eachTask*float64(r.Job.Tasks()) + emptySlots)
}

// setCeiling is for the array's first decision. One that an earlier release has started goes on without.
func (d *decider) setCeiling() {
	isNew := d.CeilingUSD == 0 && len(d.Lanes) == 0 && !d.State.Final()
	if isNew && d.Job.Budget == 0 {
		d.CeilingUSD = d.MostUSD(d.policy)
	}
}

// watchCeiling has the lanes stopped before they reach the ceiling. Any lane may take any task, so none has a part of its own.
func (d *decider) watchCeiling() {
	soon := d.cost(d.now.Add(job.CeilingMargin)) - d.Retry.SpentUSD
	d.AtCeiling = d.AtCeiling || (d.CeilingUSD > 0 && soon >= d.CeilingUSD)
}

func (r *Record) cost(now time.Time) float64 {
	usd := r.Retry.SpentUSD
	for _, lane := range r.Lanes {
		usd += lane.Cost.By(now)
	}
	return job.RoundUSD(usd)
}
