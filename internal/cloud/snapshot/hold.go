package snapshot

import (
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// fate settles the race between a job that prunes a snapshot and another that starts from it. It is
// created if absent and never changed, so whichever writes first has its way.
type fate struct {
	Version int    `json:"version"`
	State   string `json:"state"`
}

const (
	held   = "held"
	pruned = "pruned"
)

// Hold keeps a snapshot from ever being pruned, and reports whether it came in time.
func Hold(ctx context.Context, bucket store.Objects, snapshot protocol.Snapshot) (bool, error) {
	return decideFate(ctx, bucket, snapshot.Prefix, held)
}

// condemn reports whether a snapshot may be removed. Once it may, nobody can hold it.
func condemn(ctx context.Context, bucket store.Objects, prefix string) (bool, error) {
	return decideFate(ctx, bucket, prefix, pruned)
}

// isCondemned reports whether somebody has decided to remove a snapshot. A fate that cannot be read may be a hold.
func isCondemned(ctx context.Context, bucket store.Objects, prefix string) (bool, error) {
	settled, _, err := store.ReadJSON[fate](ctx, bucket, protocol.HoldName(prefix))
	return settled.State == pruned, store.Ignore(store.Ignore(err, store.ErrNotFound), store.ErrUnreadable)
}

// decideFate reports whether a snapshot's fate is the one wanted. A conflict may be our own write, whose reply was lost.
func decideFate(ctx context.Context, bucket store.Objects, prefix, wanted string) (bool, error) {
	name := protocol.HoldName(prefix)
	_, err := store.WriteJSON(ctx, bucket, name, fate{Version: protocol.Version, State: wanted}, store.IfAbsent)
	if !errors.Is(err, store.ErrConflict) {
		return err == nil, err
	}
	settled, _, err := store.ReadJSON[fate](ctx, bucket, name)
	return settled.State == wanted, err
}
