package watch

import (
	"errors"
	"regexp"
)

const layoutAccelerate = "accelerate"

var (
	accelerateRandom = regexp.MustCompile(`^random_states_(\d+)\.pkl$`)
	// accelerateWeights come before the first rank's random states. With DeepSpeed or FSDP they are in a subdirectory.
	accelerateWeights = regexp.MustCompile(`^(model|pytorch_model|optimizer|scheduler)(_\d+)?\.(safetensors|bin)$|\.distcp$|_model_states\.pt$`)
)

// accelerate recognises save_state, which writes in place and each rank's random states last but for the objects that
// the script has registered.
func accelerate(dir *node) *save {
	random := filter(dir.children, named(accelerateRandom))
	if random == nil {
		return nil
	}
	first := dir.file("random_states_0.pkl")
	return provedSave(layoutAccelerate, dir, first, func() error {
		weights := lastWritten(filter(flatten(dir), named(accelerateWeights)))
		if first == nil || first.Size() == 0 || weights.After(first.written) {
			return errors.New("its random states are missing, or older than its weights")
		}
		for _, custom := range dir.files("custom_checkpoint_*.pkl") {
			if custom.Size() == 0 || custom.written.Before(first.written) {
				return errors.New("a registered object has not been saved with the rest")
			}
		}
		return everyRank(dir, accelerateRandom, nil, "")
	})
}
