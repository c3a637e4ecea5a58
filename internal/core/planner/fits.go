package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Fit is one way to have enough memory, at its cheapest offer.
type Fit struct {
	GPU      spec.GPU `json:"gpu"`
	Nodes    int      `json:"nodes"`
	MemoryGB float64  `json:"memory_gb"`
	Machine  string   `json:"machine"`
	Region   string   `json:"region"`
	// USDPerHour is for all nodes or, for a slice, its share of a GPU that Sharers tasks fill.
	USDPerHour float64 `json:"usd_per_hour"`
	Sharers    int     `json:"sharers"`
}

// Fits returns the cheapest way of each GPU model that has the precisions, and of slices, the cheapest first.
func Fits(needGB float64, market placement.Market, capacity placement.Capacity, precisions ...string) []Fit {
	fits := []Fit{}
	for _, model := range market.Catalog.GPUModels() {
		if CardOf(model).Lacks(precisions...) != "" {
			continue
		}
		var whole, sliced []Fit
		counts := market.Catalog.GPUCounts(model)
		for _, count := range counts {
			offers := market.Offers(placement.Need{GPUs: []placement.GPUs{{Model: model, Count: count}}, Capacity: []placement.Capacity{capacity}})
			if len(offers) == 0 || count == 0 {
				continue
			}
			offer, each := offers[0], CardOf(model).MemoryGB*float64(count)
			fit := Fit{GPU: spec.GPU{Model: model, Count: count}, Machine: offer.Machine, Region: offer.Region(), Sharers: 1}
			// Only full machines are joined: between nodes the link is slow enough as it is.
			if nodes := max(math.Ceil(needGB/each), 1); nodes == 1 || (count >= min(slices.Max(counts), 8) && nodes <= spec.MaxNodes) {
				fit.Nodes, fit.MemoryGB, fit.USDPerHour = int(nodes), nodes*each, nodes*offer.USDPerHour
				whole = append(whole, fit)
			}
			if model == placement.SlicedGPU && count == 1 {
				sliced = slicesOf(fit, offer.USDPerHour, needGB)
			}
		}
		fits = append(append(fits, cheapest(whole)...), cheapest(sliced)...)
	}
	slices.SortStableFunc(fits, compareFits)
	return fits
}

// Size is how many GPUs of a model have enough memory, where there is no price to go with it.
type Size struct {
	GPU      spec.GPU `json:"gpu"`
	Nodes    int      `json:"nodes"`
	MemoryGB float64  `json:"memory_gb"`
	// Why says why it has no price.
	Why string `json:"why"`
}

// serverSizes are the usual numbers of GPUs in a server that one buys.
var serverSizes = []int{1, 2, 4, 8}

// Sizes is for the models that have the precisions, and that Fits leaves out for want of a price.
func Sizes(needGB float64, market placement.Market, capacity placement.Capacity, precisions ...string) []Size {
	sizes := []Size{}
	for _, card := range Cards {
		if card.Lacks(precisions...) != "" || !math.IsNaN(GPUHour(market, card.Name, capacity)) {
			continue
		}
		counts := market.Catalog.GPUCounts(card.Name)
		if len(counts) == 0 {
			counts = serverSizes
		}
		count := slices.Max(counts)
		if i := slices.IndexFunc(counts, func(n int) bool { return float64(n)*card.MemoryGB >= needGB }); i >= 0 {
			count = counts[i]
		}
		each := float64(count) * card.MemoryGB
		if nodes := max(math.Ceil(needGB/each), 1); nodes <= spec.MaxNodes {
			sizes = append(sizes, Size{spec.GPU{Model: card.Name, Count: count}, int(nodes), nodes * each, WhyNoPrice(market, card.Name, capacity)})
		}
	}
	return sizes
}

func slicesOf(gpu Fit, usdPerHour, needGB float64) (fits []Fit) {
	for _, profile := range placement.Profiles {
		var compute, memory int
		_, _ = fmt.Sscanf(profile.Name, "%dg.%dgb", &compute, &memory) // Every profile is named so.
		if float64(memory) >= needGB && profile.Slices > 1 {
			gpu.GPU.Profile, gpu.Nodes, gpu.MemoryGB, gpu.Sharers, gpu.USDPerHour = profile.Name, 1, float64(memory), profile.Slices, usdPerHour/float64(profile.Slices)
			fits = append(fits, gpu)
		}
	}
	return fits
}

func compareFits(a, b Fit) int {
	return cmp.Or(cmp.Compare(a.USDPerHour, b.USDPerHour), cmp.Compare(a.Nodes, b.Nodes))
}

func cheapest(fits []Fit) []Fit {
	slices.SortStableFunc(fits, compareFits)
	return fits[:min(len(fits), 1)]
}
