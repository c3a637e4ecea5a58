package planner

import (
	"math"

	"mayfly.dev/mayfly/internal/core/placement"
)

// GPUHour is the lowest price of one GPU for an hour, or NaN if none is sold that way.
func GPUHour(market placement.Market, model string, capacity placement.Capacity) float64 {
	usd := math.NaN()
	for _, count := range market.Catalog.GPUCounts(model) {
		need := placement.Need{GPUs: []placement.GPUs{{Model: model, Count: count}}, Capacity: []placement.Capacity{capacity}}
		for _, offer := range market.Offers(need) {
			each := offer.USDPerHour / float64(offer.GPUs)
			if math.IsNaN(usd) || each < usd {
				usd = each
			}
		}
	}
	return usd
}
