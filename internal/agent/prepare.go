package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/snapshot"
	"mayfly.dev/mayfly/internal/spec"
	"mayfly.dev/mayfly/internal/store"
	"mayfly.dev/mayfly/internal/transfer"
)

// fetchPatience is how long anything that the job needs is tried again.
const fetchPatience = 10 * time.Minute

// prepare gathers all that the job needs, side by side, as the GPUs bill meanwhile.
func (t *attempt) prepare(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.dirs.reset(); err != nil {
		return fmt.Errorf("make the job's directories: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	fetch := func(work func() error) {
		group.Go(func() error {
			defer t.reporter.update(func(r *protocol.Report) { r.Start.Fetch = since(began) })
			return work()
		})
	}
	group.Go(func() error { return t.restore(ctx) })
	fetch(func() error { return t.fetchFiles(ctx) })
	fetch(func() error { return t.pullImage(ctx) })
	fetch(func() (err error) {
		t.secrets, err = resolveSecrets(ctx, t.access, t.assignment.Project, t.job.Secrets)
		return err
	})
	err := group.Wait()
	if err == nil && t.container != nil {
		err = openUp(t.dirs.job)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return unmet("the disk is full; raise the job's disk: %v", err)
	}
	return err
}

// fetchFiles unpacks the workdir, then adds the inputs to it.
func (t *attempt) fetchFiles(ctx context.Context) error {
	root, err := os.OpenRoot(t.dirs.stored(workDir))
	if err != nil {
		return err
	}
	defer root.Close()
	if t.job.Workdir != "" {
		if err := t.fetch(t.job.Workdir, func(mover transfer.Mover, name string) error {
			return t.fetchWorkdir(ctx, mover, name, root)
		}); err != nil {
			return blameJob("workdir", err)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(t.job.Inputs)) {
		if err := t.fetch(t.job.Inputs[path], func(mover transfer.Mover, name string) error {
			return fetchInput(ctx, mover, name, root, filepath.Clean(path))
		}); err != nil {
			return blameJob("input "+path, err)
		}
	}
	return nil
}

func (t *attempt) fetch(address string, from func(mover transfer.Mover, name string) error) error {
	url, err := spec.ParseObjectURL(address)
	if err != nil {
		return err
	}
	if err := from(transfer.Mover{Bucket: t.storage.Bucket(url.Bucket), Patience: fetchPatience}, url.Name); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

// blameJob marks the failures that another VM would meet too.
func blameJob(what string, err error) error {
	_, onDisk := errors.AsType[*os.PathError](err)
	_, inTheWay := errors.AsType[*os.LinkError](err)
	badPath := (onDisk || inTheWay) && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EIO)
	badSource := slices.ContainsFunc([]error{store.ErrNotFound, store.ErrDenied, transfer.ErrNotArchive, transfer.ErrUnsafePath, transfer.ErrOverLimit},
		func(kind error) bool { return errors.Is(err, kind) })
	if badPath || badSource {
		return unmet("%s: %v", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func (t *attempt) fetchWorkdir(ctx context.Context, mover transfer.Mover, name string, into *os.Root) error {
	scratch, err := os.OpenRoot(t.dirs.agent)
	if err != nil {
		return err
	}
	defer scratch.Close()
	const archiveName = "workdir.tar.gz"
	object, err := mover.Stat(ctx, name)
	if err == nil {
		err = mover.Download(ctx, object, scratch, archiveName)
	}
	if err != nil {
		return err
	}
	archive, err := scratch.Open(archiveName)
	if err != nil {
		return err
	}
	return errors.Join(transfer.Extract(archive, into), archive.Close(), scratch.Remove(archiveName))
}

// fetchInput takes a name for one object if there is such an object, and else for a folder.
func fetchInput(ctx context.Context, mover transfer.Mover, name string, root *os.Root, path string) error {
	if name != "" && !strings.HasSuffix(name, "/") {
		object, err := mover.Stat(ctx, name)
		if err == nil {
			return mover.Download(ctx, object, root, path)
		}
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		name += "/"
	}
	objects, err := mover.Files(ctx, name)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return store.ErrNotFound
	}
	return mover.DownloadTree(ctx, objects, name, root, path)
}

// restore brings back the newest snapshot that proves whole.
func (t *attempt) restore(ctx context.Context) error {
	dir, began := t.dirs.stored(checkpointDir), time.Now()
	for _, candidate := range t.order.Restore {
		err := snapshot.Restore(ctx, transfer.Mover{Bucket: t.bucket, Patience: fetchPatience}, candidate, dir)
		if err == nil {
			t.resumeFrom = filepath.Join(t.dirs.seen(checkpointDir), candidate.Path)
			t.reporter.update(func(r *protocol.Report) { r.Restored, r.Start.Restore = candidate.Path, since(began) })
			return nil
		}
		if !errors.Is(err, snapshot.ErrDamaged) {
			return fmt.Errorf("restore checkpoint %s: %w", candidate.Path, err)
		}
		t.reporter.warn(err.Error() + "; falling back")
		if err := empty(dir); err != nil {
			return err
		}
	}
	return nil
}
