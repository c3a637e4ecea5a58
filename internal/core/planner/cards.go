package planner

import "slices"

// Card is a model of GPU, as NVIDIA describes it.
type Card struct {
	Name string
	// MemoryGB is what it is sold as having, which is a little less than it has.
	MemoryGB float64
	// Capability is CUDA's compute capability, which rises with each generation.
	Capability float64
	Watts      float64
}

// Cards holds every GPU of the catalog, and the A10 and the L40S, which Google does not rent out but people buy.
var Cards = []Card{
	{"A10", 24, 8.6, 150},
	{"A100", 40, 8.0, 400},
	{"A100-80GB", 80, 8.0, 400},
	{"B200", 180, 10.0, 1000},
	{"H100", 80, 9.0, 700},
	{"H200", 141, 9.0, 700},
	{"L4", 24, 8.9, 72},
	{"L40S", 48, 8.9, 350},
	{"RTX-PRO-6000", 96, 12.0, 600},
	{"T4", 16, 7.5, 70},
}

// CardOf finds a model by its name. One that is not known has no memory and no precision beyond the oldest's.
func CardOf(name string) Card {
	if i := slices.IndexFunc(Cards, func(c Card) bool { return c.Name == name }); i >= 0 {
		return Cards[i]
	}
	return Card{Name: name}
}

// firstWith holds the capability that brought each precision. All the cards have those that are not here.
var firstWith = map[string]float64{"bf16": 8.0, "fp8": 8.9, "fp4": 10.0}

// Lacks returns the first of some precisions that the card cannot compute in, or nothing.
func (c Card) Lacks(precisions ...string) string {
	for _, precision := range precisions {
		if c.Capability < firstWith[precision] {
			return precision
		}
	}
	return ""
}

// Lacking returns, by model, the precision that rules each out.
func Lacking(precisions ...string) map[string]string {
	lacking := map[string]string{}
	for _, card := range Cards {
		if precision := card.Lacks(precisions...); precision != "" {
			lacking[card.Name] = precision
		}
	}
	return lacking
}

// ServerKW is what the card draws with its share of a server. It is in step with an H100's, of which eight draw 10 kW.
func (c Card) ServerKW() float64 { return 1.25 * c.Watts / CardOf("H100").Watts }

// IsBlackwell reports whether the card needs programs that were built with CUDA 12.8 or later.
func (c Card) IsBlackwell() bool { return c.Capability >= 10 }
