package planner

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Precisions holds the bytes of one number.
var Precisions = map[string]float64{"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1, "int4": 0.5}

// Use is what is done with a model.
type Use string

// The uses.
const (
	Inference Use = "inference"
	Full      Use = "full"
	LoRA      Use = "lora"
)

// Workload is a model at work. Bytes are for one number, and shares are from 0 to 1.
type Workload struct {
	Model
	Use                  Use
	WeightBytes, KVBytes float64
	Context, Batch       int
	Headroom, LoRAShare  float64
	// OptimiserBytes is for each parameter that is trained.
	OptimiserBytes float64
}

// Memory is in GB of 10^9 bytes.
type Memory struct {
	Weights   float64 `json:"weights"`
	KVCache   float64 `json:"kv_cache"`
	Headroom  float64 `json:"headroom"`
	Gradients float64 `json:"gradients"`
	Optimiser float64 `json:"optimiser"`
	Total     float64 `json:"total"`
}

// Memory returns what the workload needs on all its GPUs together.
func (w Workload) Memory() (m Memory, err error) {
	m.Weights = w.Parameters * w.WeightBytes / 1e9
	m.KVCache = 2 * float64(w.Layers) * float64(w.KVWidth) * float64(w.Context) * float64(w.Batch) * w.KVBytes / 1e9
	m.Headroom = w.Headroom * (m.Weights + m.KVCache)
	const half, single = 2, 4
	switch billions := w.Parameters / 1e9; {
	case w.Use == Full && w.WeightBytes < half:
		return m, errors.New("weights of under 16 bits cannot be trained; choose bf16, or lora, which trains adapters beside them")
	case w.Use == Full:
		if m.Gradients, m.Optimiser = m.Weights, billions*w.OptimiserBytes; w.WeightBytes < single {
			m.Optimiser += billions * single // Mixed precision keeps a copy of the weights in FP32.
		}
	case w.Use == LoRA:
		// The adapters are in FP32, and count with the optimiser.
		m.Gradients, m.Optimiser = billions*w.LoRAShare*single, billions*w.LoRAShare*(single+w.OptimiserBytes)
	}
	m.Total = m.Weights + m.KVCache + m.Headroom + m.Gradients + m.Optimiser
	return m, nil
}

// gpuMemory is what each GPU is sold as having, which is a little less than it has.
var gpuMemory = map[string]float64{"H100": 80, "A100-80GB": 80, "A100": 40, "L4": 24, "T4": 16}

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

// Fits returns the cheapest way of each GPU model, and of slices, the cheapest first.
func Fits(needGB float64, market placement.Market, capacity placement.Capacity) []Fit {
	fits := []Fit{}
	for _, model := range market.Catalog.GPUModels() {
		var whole, sliced []Fit
		counts := market.Catalog.GPUCounts(model)
		for _, count := range counts {
			offers := market.Offers(placement.Need{GPUs: []placement.GPUs{{Model: model, Count: count}}, Capacity: []placement.Capacity{capacity}})
			if len(offers) == 0 || count == 0 {
				continue
			}
			offer, each := offers[0], gpuMemory[model]*float64(count)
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
