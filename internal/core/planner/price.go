package planner

import (
	"math"

	"mayfly.dev/mayfly/internal/core/placement"
)

// GPUHour is the lowest price of one GPU for an hour, or NaN if it has none.
func GPUHour(market placement.Market, model string, capacity placement.Capacity) float64 {
	usd := math.NaN()
	for _, offer := range market.Offers(anyCount(market.Catalog, model, capacity)) {
		if each := offer.USDPerHour / float64(offer.GPUs); math.IsNaN(usd) || each < usd {
			usd = each
		}
	}
	return usd
}

// WhyNoPrice is for a model of which GPUHour has none.
func WhyNoPrice(market placement.Market, model string, capacity placement.Capacity) string {
	switch need := anyCount(market.Catalog, model, capacity); {
	case len(need.GPUs) == 0:
		return "Google does not rent it out"
	case len(market.Sold(need)) > 0:
		return "the catalog has no " + string(capacity) + " price for it in these regions"
	case len(placement.WholeMarket().Sold(need)) > 0:
		return "no region of this deployment has it"
	default:
		return "Google does not sell it as " + string(capacity)
	}
}

func anyCount(catalog *placement.Catalog, model string, capacity placement.Capacity) placement.Need {
	need := placement.Need{Capacity: []placement.Capacity{capacity}}
	for _, count := range catalog.GPUCounts(model) {
		need.GPUs = append(need.GPUs, placement.GPUs{Model: model, Count: count})
	}
	return need
}
