package verify

import (
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// likelyLife is a guess at how long each VM bills.
const likelyLife = 4 * time.Minute

// Cost is what one job will take.
type Cost struct {
	Job     string `json:"job"`
	Machine string `json:"machine"`
	VMs     int    `json:"vms"`
	// LikelyUSD is a guess. MostUSD is the job's budget, which holds even if this program is killed.
	LikelyUSD float64 `json:"likely_usd"`
	MostUSD   float64 `json:"max_cost_usd"`
}

// Costs lists the jobs that will run. Like a budget, it counts their VMs alone.
func (v *Verification) Costs() (costs []Cost) {
	for _, s := range v.steps() {
		if s.skipped == "" {
			cheapest := v.market.Offers(s.job.Need())[0]
			likely := job.RoundUSD(float64(s.vms) * likelyLife.Hours() * cheapest.USDPerHour)
			costs = append(costs, Cost{s.name, cheapest.Machine, s.vms, likely, float64(s.job.Budget)})
		}
	}
	return costs
}

// budgetFor lets each of a job's VMs start, run out its timeout and save, wherever it is placed.
// It goes by Google's timing, as a deployment's functions may do so even on the local cloud.
func (v *Verification) budgetFor(s step) spec.USD {
	work := jobTimeout
	if s.job.Retries > 0 {
		work += job.RunLimitAllowance / 2 // A retry keeps its VM only if that has so long to spare.
	}
	var dearest float64
	for _, offer := range v.market.Offers(s.job.Need()) {
		dearest = max(dearest, placement.GoogleTiming.USDFor(offer.Offer, work))
	}
	return spec.AtLeast(float64(max(s.vms, 1)) * dearest)
}
