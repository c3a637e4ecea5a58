package watch

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

const layoutDistributed = "dcp"

var distributedShard = regexp.MustCompile(`__\d+_\d+\.distcp`)

// distributed recognises torch.distributed.checkpoint, which writes shards in place and renames .metadata last.
func distributed(dir *node) *save {
	shards, metadata := dir.files("*.distcp"), dir.file(".metadata")
	// Without collectives each rank writes metadata of its own, and nothing says how many there are.
	if shards == nil || dir.files("__*.metadata") != nil {
		return nil
	}
	return provedSave(layoutDistributed, dir, metadata, func() error {
		// A directory that is used again keeps its old metadata during the save.
		if metadata == nil || dir.file(".metadata.tmp") != nil || lastWritten(shards).After(metadata.written) {
			return errors.New("its .metadata is missing, or older than a shard")
		}
		pickle, err := metadata.head(maxMetadata)
		if err != nil {
			return err
		}
		if int64(len(pickle)) == metadata.Size() && !bytes.HasSuffix(pickle, []byte(".")) {
			return fmt.Errorf("%s is cut short", metadata)
		}
		missing := map[string]bool{}
		for _, shard := range distributedShard.FindAll(pickle, -1) {
			if !missing[string(shard)] && dir.file(string(shard)) == nil {
				missing[string(shard)] = true
			}
		}
		if len(missing) == 0 {
			return nil
		}
		wanted := slices.Sorted(maps.Keys(missing))
		return &lack{fmt.Errorf("its shard %s is missing", wanted[0]), func(names []string) bool {
			return !slices.ContainsFunc(wanted, func(shard string) bool { return !slices.Contains(names, shard) })
		}}
	})
}
