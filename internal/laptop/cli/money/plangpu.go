package money

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/planner"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
)

type gpuPlan struct {
	Model  planner.Model  `json:"model"`
	Memory planner.Memory `json:"memory_gb"`
	Fits   []planner.Fit  `json:"fits"`
	// Unpriced holds the other GPUs that would do, and Lacking the precision that each of the rest lacks.
	Unpriced    []planner.Size    `json:"unpriced"`
	Lacking     map[string]string `json:"lacking"`
	PricesAsOf  string            `json:"prices_as_of"`
	Assumptions []assumption      `json:"assumptions"`
}

func planGPUCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gpu [CONFIG.json]",
		Short:   "Find the cheapest GPUs that hold a model",
		Long:    "Find the cheapest GPUs that hold a model, from its Hugging Face config.json or its --parameters.",
		Example: "  mayfly plan gpu --parameters 70B --precision int4\n  mayfly plan gpu config.json --use lora --context 2048 --batch 8",
		Args:    cobra.MaximumNArgs(1),
	}
	precisions := slices.Sorted(maps.Keys(planner.Precisions))
	parameters := amount(cmd, "parameters", math.NaN(), 1, huge, "", "the model's size, such as 70B")
	layers := amount(cmd, "layers", math.NaN(), 1, 1e6, "", "its layers; from the config, or usual for its size")
	width := amount(cmd, "kv-width", math.NaN(), 1, 1e9, "", "its KV heads times their size; likewise")
	use := choice(cmd, "use", "inference", []string{string(planner.Inference), string(planner.LoRA), string(planner.Full)}, "inference, or the kind of training")
	weights, cache := choice(cmd, "precision", "bf16", precisions, "of the weights"), choice(cmd, "kv-precision", "fp16", precisions, "of the KV cache")
	context, batch := amount(cmd, "context", 4096, 0, 1e9, "", "tokens in a sequence"), amount(cmd, "batch", 1, 1, 1e9, "", "sequences at once")
	headroom := percent(cmd, "headroom", 50, 1000, "added to weights and KV cache, for activations and the runtime")
	adapters := percent(cmd, "lora-share", 1, 100, "the adapters, as a share of the parameters")
	optimiser := amount(cmd, "optimiser-bytes", 8, 0, 64, "", "state for each trained parameter, beside its FP32 copy; 8 is Adam")
	capacity := choice(cmd, "capacity", "spot", []string{"spot", "flex", "on-demand"}, "whose prices")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		model, err := planner.Guess(parameters.value), error(nil)
		if len(args) == 1 {
			model, err = readFile(a.Env, args[0], planner.ReadConfig)
		} else if parameters.unset() {
			err = errors.New("name a config.json, or give --parameters, such as 70B")
		}
		if parameters.value < 10_000 {
			err = fmt.Errorf("--parameters is a count; did you mean %gB?", parameters.value)
		}
		if err != nil {
			return badinput.Errorf("%v", err)
		}
		parameters.setDefault(model.Parameters)
		layers.setDefault(float64(model.Layers))
		width.setDefault(float64(model.KVWidth))
		w := planner.Workload{
			Model: planner.Model{Parameters: parameters.value, Layers: int(layers.value), KVWidth: int(width.value)}, Use: planner.Use(use.value),
			WeightBytes: planner.Precisions[weights.value], KVBytes: planner.Precisions[cache.value], Context: int(context.value), Batch: int(batch.value),
			Headroom: headroom.share(), LoRAShare: adapters.share(), OptimiserBytes: optimiser.value,
		}
		memory, err := w.Memory()
		if err != nil {
			return badinput.Errorf("%v", err)
		}
		market, err := planMarket(a)
		if err != nil {
			return err
		}
		unused := map[planner.Use][]string{planner.Inference: {"lora-share", "optimiser-bytes"}, planner.Full: {"lora-share"}}[w.Use]
		p := gpuPlan{
			Model: w.Model, Memory: memory, PricesAsOf: market.PricesAsOf(), Assumptions: assumptionsOf(cmd, unused...),
			Fits:     planner.Fits(memory.Total, market, placement.Capacity(capacity.value), weights.value, cache.value),
			Unpriced: planner.Sizes(memory.Total, market, placement.Capacity(capacity.value), weights.value, cache.value),
			Lacking:  planner.Lacking(weights.value, cache.value),
		}
		return printGPUPlan(a, p)
	}
	return cmd
}

func printGPUPlan(a *app.App, p gpuPlan) error {
	if a.JSON {
		return a.PrintJSON(p)
	}
	rows := [][]string{{"MEMORY", "GB"}}
	names := []string{"Weights", "KV cache", "Headroom", "Gradients", "Optimiser", "Total"}
	for i, gb := range []float64{p.Memory.Weights, p.Memory.KVCache, p.Memory.Headroom, p.Memory.Gradients, p.Memory.Optimiser, p.Memory.Total} {
		if gb > 0 {
			rows = append(rows, []string{names[i], fmt.Sprintf("%.1f", gb)})
		}
	}
	memoryErr := a.PrintTable(rows)
	a.Print("")
	rows = [][]string{{"GPU", "NODES", "GB", "AN HOUR", "MACHINE", "REGION", "NOTE"}}
	for _, fit := range p.Fits {
		note := ""
		if fit.Sharers > 1 {
			note = fmt.Sprintf("in an array of %d or more; alone, %s", fit.Sharers, show.Dollars(fit.USDPerHour*float64(fit.Sharers)))
		}
		rows = append(rows, []string{fit.GPU.String(), strconv.Itoa(fit.Nodes), fmt.Sprintf("%.0f", fit.MemoryGB), show.Dollars(fit.USDPerHour), fit.Machine, fit.Region, note})
	}
	for _, size := range p.Unpriced {
		rows = append(rows, []string{size.GPU.String(), strconv.Itoa(size.Nodes), fmt.Sprintf("%.0f", size.MemoryGB), "-", "-", "-", size.Why})
	}
	if len(p.Fits)+len(p.Unpriced) == 0 {
		rows = [][]string{{"Nothing that can be had holds that much."}}
	}
	fitsErr := a.PrintTable(rows)
	var lacking []string
	for _, model := range slices.Sorted(maps.Keys(p.Lacking)) {
		lacking = append(lacking, fmt.Sprintf("%s (no %s)", model, p.Lacking[model]))
	}
	if len(lacking) > 0 {
		a.Print("Left out: %s.", strings.Join(lacking, ", "))
	}
	a.Print("These are estimates at the prices of %s. They count memory and not speed; over several GPUs, the model must be split evenly.", p.PricesAsOf)
	return errors.Join(memoryErr, fitsErr, printAssumptions(a, p.Assumptions))
}
