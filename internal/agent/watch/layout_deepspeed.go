package watch

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

const layoutDeepSpeed = "deepspeed"

var (
	deepSpeedOptimizer = regexp.MustCompile(`zero_pp_rank_(\d+)_mp_rank_00_optim_states\.pt$`)
	deepSpeedFirstRank = regexp.MustCompile(`^(mp_rank_00|.*zero_pp_rank_0_mp_rank_00)_`)
)

// deepSpeed recognises a tag's directory. The first rank names it in the file latest, beside it, and
// does not wait for the other ranks.
func deepSpeed(dir *node) *save {
	models := dir.files("*mp_rank_*_model_states.pt")
	if dir.parent == nil || (models == nil && dir.files("*mp_rank_*_optim_states.pt") == nil) {
		return nil
	}
	pointer, isNamed := dir.parent.file("latest"), false
	if pointer != nil {
		tag, _ := pointer.head(maxPointer) // Unread, it names nothing.
		isNamed = strings.TrimSpace(string(tag)) == dir.Name()
	}
	s := provedSave(layoutDeepSpeed, dir, nil, func() error {
		// A tag that is older than the one named had its turn before.
		if pointer == nil || models == nil || (!isNamed && !isOlderTag(dir, pointer)) ||
			lastWritten(filter(dir.children, named(deepSpeedFirstRank))).After(pointer.written) {
			return errors.New("the file latest does not name it")
		}
		return everyRank(dir, deepSpeedOptimizer, models[0], "dp_world_size")
	})
	s.resume = dir.parent // load_checkpoint takes the directory that holds latest.
	if isNamed {
		s.files, s.written = append(s.files, pointer), latest(s.written, pointer.written)
	}
	return s
}

func isOlderTag(dir, pointer *node) bool {
	own := lastWritten(dir.files("*.pt"))
	return slices.ContainsFunc(dir.parent.children, func(other *node) bool {
		written := lastWritten(other.files("*mp_rank_*_model_states.pt"))
		return other != dir && !written.Before(own) && !written.After(pointer.written)
	})
}
