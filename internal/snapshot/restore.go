package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/store"
	"mayfly.dev/mayfly/internal/transfer"
)

// ErrDamaged means that a snapshot is not whole. An older one may be.
var ErrDamaged = errors.New("is damaged")

// Restore writes a snapshot into an empty checkpoint directory. After an error the directory may hold a part of it.
func Restore(ctx context.Context, mover transfer.Mover, snapshot protocol.Snapshot, checkpointDir string) error {
	err := restore(ctx, mover, snapshot, checkpointDir)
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

func restore(ctx context.Context, mover transfer.Mover, snapshot protocol.Snapshot, checkpointDir string) error {
	var manifest Manifest
	err := transfer.Retry(ctx, mover.Patience, func() (err error) {
		manifest, _, err = store.ReadJSON[Manifest](ctx, mover.Bucket, manifestName(snapshot.Prefix))
		return err
	}, store.ErrNotFound, store.ErrUnreadable)
	if err != nil {
		return err
	}
	for i, entry := range manifest.Entries {
		if !filepath.IsLocal(snapshot.Path) || !filepath.IsLocal(entry.Path) {
			return fmt.Errorf("%q %w", entry.Path, transfer.ErrUnsafePath)
		}
		manifest.Entries[i].Path = filepath.Join(snapshot.Path, entry.Path)
	}
	root, err := os.OpenRoot(checkpointDir)
	if err != nil {
		return err
	}
	defer root.Close()

	err = transfer.Each(ctx, manifest.Entries, func(ctx context.Context, i int, entry Entry) error {
		if entry.Mode.IsDir() {
			return root.MkdirAll(entry.Path, 0o777)
		}
		if !entry.Mode.IsRegular() {
			return nil
		}
		object := store.Object{Name: contentName(snapshot.Prefix, i), Generation: store.Always, Size: entry.Size, CRC32C: entry.CRC32C}
		return mover.Download(ctx, object, root, entry.Path)
	})
	if err != nil {
		return err
	}
	for _, name := range []string{CommitFile, SavedFile} {
		if err := root.WriteFile(filepath.Join(snapshot.Path, name), nil, 0o666); err != nil {
			return err
		}
	}
	// Children first, as making one changes its directory's time. Lightning resumes from the newest.
	for _, entry := range slices.Backward(manifest.Entries) {
		if err := finish(root, entry); err != nil {
			return err
		}
	}
	return nil
}

func finish(root *os.Root, entry Entry) error {
	if entry.Mode.Type() == fs.ModeSymlink {
		return root.Symlink(entry.Target, entry.Path)
	}
	return errors.Join(root.Chmod(entry.Path, entry.Mode.Perm()), root.Chtimes(entry.Path, entry.Modified, entry.Modified))
}
