package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

const (
	layoutTrainer = "trainer"
	trainerState  = "trainer_state.json"
	// trainerIncomplete exists during the save that follows a SIGTERM.
	trainerIncomplete = "checkpoint-is-incomplete.txt"
)

var (
	trainerName = regexp.MustCompile(`^checkpoint-\d+$`)
	// trainerWeights are written before the state. With DeepSpeed or FSDP they are in a subdirectory.
	trainerWeights = regexp.MustCompile(`^(model|pytorch_model|adapter_model|optimizer).*\.(safetensors|bin|pt)$|\.distcp$|_model_states\.pt$`)
	trainerRandom  = regexp.MustCompile(`^rng_state_(\d+)\.pth$`)
)

// trainer recognises Hugging Face's Trainer, which writes in place and trainer_state.json last.
func trainer(dir *node) *save {
	if !named(trainerName)(dir) || dir.files(trainerState, trainerIncomplete, "training_args.bin") == nil {
		return nil
	}
	state := dir.file(trainerState)
	return provedSave(layoutTrainer, dir, state, func() error {
		if state == nil || dir.file(trainerIncomplete) != nil {
			return errors.New("its save did not reach the end")
		}
		var progress struct {
			Step int `json:"global_step"`
		}
		if err := readJSON(state, &progress); err != nil {
			return err
		}
		weights := filter(flatten(dir), named(trainerWeights))
		if progress.Step != dir.step || weights == nil || lastWritten(weights).After(state.written) {
			return errors.New(trainerState + " is not that of its weights")
		}
		if err := indexedShards(dir); err != nil {
			return err
		}
		// The other ranks' files can follow the state.
		return everyRank(dir, trainerRandom, dir.file("training_args.bin"), "num_processes")
	})
}

func indexedShards(dir *node) error {
	for _, index := range dir.files("*.index.json") {
		var shards struct {
			ByWeight map[string]string `json:"weight_map"`
		}
		if err := readJSON(index, &shards); err != nil {
			return err
		}
		for _, shard := range shards.ByWeight {
			if !slices.ContainsFunc(dir.children, func(n *node) bool { return n.Name() == shard }) {
				return fmt.Errorf("a shard that %s names is missing", index.Name())
			}
		}
	}
	return nil
}

func readJSON[T any](n *node, into *T) error {
	text, err := n.head(maxMetadata)
	if err == nil && json.Unmarshal(notNumbers.ReplaceAll(text, []byte("null")), into) != nil {
		err = fmt.Errorf("%s is cut short", n)
	}
	return err
}

// notNumbers are what Python writes, and JSON forbids, for a loss or a norm that has overflowed.
var notNumbers = regexp.MustCompile(`NaN|-?Infinity`)
