package planner

import "errors"

// Precisions holds the bytes of one number.
var Precisions = map[string]float64{"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1, "fp4": 0.5, "int4": 0.5}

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
