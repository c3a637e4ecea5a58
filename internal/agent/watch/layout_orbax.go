package watch

import (
	"errors"
	"slices"
	"strings"
)

const layoutOrbax = "orbax"

// orbax recognises a directory that Orbax writes. It has a temporary name until it is finished.
func orbax(dir *node) *save {
	metadata, success := dir.file("_CHECKPOINT_METADATA"), dir.file("commit_success.txt")
	temporary := func(n *node) bool { return strings.Contains(n.Name(), ".orbax-checkpoint-tmp") }
	if metadata == nil && success == nil && (dir.parent == nil || !temporary(dir)) {
		return nil
	}
	return provedSave(layoutOrbax, dir, success, func() error {
		var state struct {
			Committed int64 `json:"commit_timestamp_nsecs"`
		}
		if success == nil && metadata != nil {
			if err := readJSON(metadata, &state); err != nil {
				return err
			}
		}
		if (success == nil && state.Committed == 0) || slices.ContainsFunc(flatten(dir), temporary) {
			return errors.New("it has not been finalised")
		}
		return nil
	})
}
