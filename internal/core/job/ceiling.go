package job

import (
	"fmt"
	"math"
	"time"

	"mayfly.dev/mayfly/internal/core/spec"
)

// A timeout bounds only the command. Boots, restores, uploads and launches that never become attempts bill too, so a job
// without a budget has a ceiling on its cost. It is the figure that a dry run prints, and is far above what a job needs.

// ceilingMargin is kept back for VMs that have been told to go, and still bill.
const ceilingMargin = 10 * time.Minute

// AllowedTime is how long the ceiling lets each node or task have a VM.
func (r *Record) AllowedTime() time.Duration {
	timeout := time.Duration(r.Job.Timeout)
	// The last VM's run limit has one allowance, and the rest is for the starts of those before it.
	return timeout + runLimitAllowance + max(timeout/4, time.Hour).Truncate(time.Minute)
}

// MostUSD is the most that the job's VMs may cost: its budget or else its allowed time on the dearest offer.
func (r *Record) MostUSD(policy Policy) float64 {
	if r.Job.Budget > 0 {
		return float64(r.Job.Budget)
	}
	return float64(spec.AtLeast(r.dearestHour(policy) * r.AllowedTime().Hours()))
}

// dearestHour is the most that an hour of all the job's nodes, or of all its tasks, can cost.
func (r *Record) dearestHour(policy Policy) float64 {
	var each, idle float64
	if !r.IsArray() {
		for _, offer := range policy.Market.Offers(r.Job.Need()) {
			each = max(each, offer.USDPerHour)
		}
		return each * float64(r.Job.VMs())
	}
	for _, shape := range r.Shapes(policy) {
		lane, laneIdle := r.LaneRecord(shape), 0.0
		for _, offer := range policy.Market.Offers(lane.Job.Need()) {
			machine, _ := policy.Market.Catalog.Machine(offer.Machine) // The offer is the catalog's.
			share := offer.USDPerHour / float64(lane.Devices(machine).Slots)
			// A shared VM bills in full while its last task runs.
			each, laneIdle = max(each, share), max(laneIdle, offer.USDPerHour-share)
		}
		idle += laneIdle
	}
	return each*float64(r.Job.Tasks()) + idle
}

// setCeiling is for a job's first decision. One that an earlier release has started goes on without, and a lane has its array's.
func (d *decider) setCeiling() {
	isNew := d.CeilingUSD == 0 && d.LastLaunch == 0 && len(d.Launches)+len(d.Array.Lanes) == 0 && !d.State.Final()
	if isNew && d.Job.Budget == 0 && d.Lane == nil {
		d.CeilingUSD = d.MostUSD(d.policy)
	}
}

// ceilingPurse counts a VM that still runs only up to now. To count its whole run limit, as a budget does, would hold up every move.
func (d *decider) ceilingPurse() purse {
	p := d.purseOf(d.CeilingUSD, 0)
	for _, l := range d.Launches {
		if l.gotVM() && l.StoppedAt.IsZero() {
			p.left -= ceilingMargin.Hours() * l.USDPerHour / float64(d.Job.VMs())
		}
	}
	return purse{left: p.left, free: p.left}
}

// watchCeiling has an array stop its lanes before they reach its ceiling. Any lane may take any task, so none has a part of its own.
func (d *decider) watchCeiling() {
	soon := d.cost(d.now.Add(ceilingMargin)) - d.Retry.SpentUSD
	d.Array.AtCeiling = d.Array.AtCeiling || (d.CeilingUSD > 0 && soon >= d.CeilingUSD)
}

// limitText names the money that the job has run out of, and gives the option that a retry needs.
func (r *Record) limitText() (limit, option string) {
	if r.Job.Budget == 0 {
		return fmt.Sprintf("the %s that its timeout allows without a budget", spec.USD(r.CeilingUSD)), ""
	}
	return fmt.Sprintf("its budget of %s", r.Job.Budget), fmt.Sprintf(" --budget %.0f", math.Ceil(2*float64(r.Job.Budget)))
}
