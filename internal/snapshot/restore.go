package snapshot

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/store"
	"mayfly.dev/mayfly/internal/transfer"
)

// ErrDamaged means that a snapshot is not whole. An older one may be.
var ErrDamaged = errors.New("is damaged")

// Restore writes a snapshot into an empty checkpoint directory. After an error the directory may hold a part of it.
func Restore(ctx context.Context, mover transfer.Mover, snapshot protocol.Snapshot, folder Folder) error {
	err := restore(ctx, mover, snapshot, folder)
	if errors.Is(err, store.ErrTooNew) {
		return err // It is whole. Falling back would throw its work away.
	}
	for _, kind := range []error{store.ErrNotFound, store.ErrUnreadable, transfer.ErrChecksum, transfer.ErrUnsafePath} {
		if errors.Is(err, kind) {
			return fmt.Errorf("checkpoint %s %w: %w", snapshot.Path, ErrDamaged, err)
		}
	}
	return err
}

func restore(ctx context.Context, mover transfer.Mover, snapshot protocol.Snapshot, folder Folder) error {
	var manifest Manifest
	err := transfer.Retry(ctx, mover.Patience, func() (err error) {
		manifest, _, err = store.ReadJSON[Manifest](ctx, mover.Bucket, manifestName(snapshot.Prefix))
		return err
	}, store.ErrNotFound, store.ErrUnreadable)
	if err != nil {
		return err
	}
	if err := manifest.validate(snapshot.Path); err != nil {
		return err
	}
	err = transfer.Each(ctx, manifest.Entries, func(ctx context.Context, i int, entry Entry) error {
		if !entry.Mode.IsRegular() {
			return nil
		}
		file, err := folder.Create(filepath.Join(snapshot.Path, entry.Path))
		if err != nil {
			return err
		}
		object := store.Object{Name: contentName(snapshot.Prefix, i), Generation: store.Always, Size: entry.Size, CRC32C: entry.CRC32C}
		return errors.Join(mover.Get(ctx, object, file), file.Close())
	})
	if err != nil {
		return err
	}
	return folder.Complete(snapshot.Path, manifest.Entries)
}
