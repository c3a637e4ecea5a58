package snapshot

import (
	"context"
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Tidy removes what a job's attempts, up to one that is over, have left and nothing needs: the parts of uploads, snapshots that
// were cut short, and those that newer ones have replaced. Kept holds the snapshots worth restoring, newest first.
func Tidy(ctx context.Context, bucket store.Objects, id string, lastAttempt int, kept []protocol.Snapshot) error {
	parts, err := store.Collect(bucket.List(ctx, protocol.JobPartPrefix(id), ""))
	if err != nil {
		return err
	}
	parts = slices.DeleteFunc(parts, func(o store.Object) bool { return protocol.PartsAttempt(id, o.Name) > lastAttempt })
	if err := transfer.Remove(ctx, bucket, parts); err != nil {
		return err
	}
	objects, err := store.Collect(bucket.List(ctx, protocol.JobSnapshotPrefix(id), ""))
	if err != nil {
		return err
	}
	var places []protocol.SnapshotPlace
	whole := map[protocol.SnapshotPlace]bool{}
	for _, object := range objects {
		if place, ok := protocol.PlaceOf(id, object.Name); ok && place.Attempt <= lastAttempt {
			places = append(places, place)
			whole[place] = whole[place] || object.Name == manifestName(protocol.SnapshotPrefix(id, place.Attempt, place.Sequence))
		}
	}
	// A whole one that is newer than those known stays. Its report was lost, and it may be the only good one.
	var oldestKept protocol.SnapshotPlace
	if len(kept) >= protocol.KeptSnapshots {
		oldestKept, _ = protocol.PlaceOf(id, kept[len(kept)-1].Prefix) // Another job's comes before all of this one's.
	}
	for _, place := range slices.Compact(places) {
		prefix := protocol.SnapshotPrefix(id, place.Attempt, place.Sequence)
		if slices.ContainsFunc(kept, func(s protocol.Snapshot) bool { return s.Prefix == prefix }) {
			continue
		}
		if whole[place] && !place.Before(oldestKept) {
			// Unless its agent had begun to prune it: the manifest's delete may still land, and leave the files to nobody.
			condemned, err := isCondemned(ctx, bucket, prefix)
			if err != nil {
				return fmt.Errorf("read the hold of %s: %w", prefix, err)
			}
			if !condemned {
				continue
			}
		}
		// A hold that cannot be read may be one.
		if err := store.Ignore(prune(ctx, bucket, prefix), store.ErrUnreadable); err != nil {
			return fmt.Errorf("remove %s: %w", prefix, err)
		}
	}
	return nil
}

// prune removes a snapshot unless another job holds it.
func prune(ctx context.Context, bucket store.Objects, prefix string) error {
	if condemned, err := condemn(ctx, bucket, prefix); !condemned {
		return err
	}
	return remove(ctx, bucket, prefix)
}

// remove deletes a snapshot, its manifest first, so that what is left never passes for whole.
func remove(ctx context.Context, bucket store.Objects, prefix string) error {
	if err := bucket.Delete(ctx, manifestName(prefix)); err != nil {
		return err
	}
	return transfer.RemoveAll(ctx, bucket, prefix)
}
