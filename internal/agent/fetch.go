package agent

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func (w *workspace) Fetch(ctx context.Context) error {
	group, fetching := errgroup.WithContext(ctx)
	group.Go(func() error {
		if w.headStart.takeFiles(fetching, w) {
			return nil
		}
		return w.fetchFiles(fetching)
	})
	group.Go(func() error {
		w.headStart.pulling.Wait()
		return w.pullImage(fetching)
	})
	group.Go(func() (err error) {
		if w.slots, err = w.driver.divide(fetching, w.GPUs, w.Devices); err == nil {
			w.devices = w.slots[0]
		}
		return err
	})
	group.Go(func() (err error) {
		w.secrets, err = resolveSecrets(fetching, w.access, w.Project, w.Job.Secrets)
		w.Hide(w.secrets)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return w.mountAll(ctx)
}

// fetchFiles unpacks the workdir, then adds the inputs to it.
func (w *workspace) fetchFiles(ctx context.Context) error {
	root, err := os.OpenRoot(w.dirs.stored(workDir))
	if err != nil {
		return err
	}
	defer root.Close()
	if w.Job.Workdir != "" {
		if err := w.fetch(w.Job.Workdir, func(mover transfer.Mover, name string) error {
			return w.fetchWorkdir(ctx, mover, name, root)
		}); err != nil {
			return blameJob("workdir", err)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(w.Job.Inputs)) {
		if arrays, isArray := protocol.AddressedArrays(w.Job.Inputs[path]); isArray {
			err = w.fetchTasks(ctx, arrays, root, filepath.Clean(path))
		} else {
			err = w.fetch(w.Job.Inputs[path], func(mover transfer.Mover, name string) error {
				return fetchInput(ctx, mover, name, root, filepath.Clean(path))
			})
		}
		if err != nil {
			return blameJob("input "+path, err)
		}
	}
	return nil
}

func (w *workspace) fetchTasks(ctx context.Context, arrays []string, root *os.Root, path string) error {
	mover := w.fetcher(w.DataBucket)
	objects, err := mover.TaskArtifacts(ctx, arrays)
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("what the tasks of %s left in their output directories is %w", arrays[0], store.ErrNotFound)
	}
	if err != nil {
		return err
	}
	_, err = mover.DownloadAll(ctx, objects, root, path)
	return err
}

func (w *workspace) fetcher(bucket string) transfer.Mover {
	return transfer.Mover{Bucket: w.Buckets(bucket), Patience: fetchPatience, Progress: w.Fetched, Warn: w.Warn}
}

func (w *workspace) fetch(address string, from func(mover transfer.Mover, name string) error) error {
	url, err := spec.ParseObjectURL(address)
	if err != nil {
		return err
	}
	if err := from(w.fetcher(url.Bucket), url.Name); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

// sourceFaults are what can be wrong with the objects that a job names.
var sourceFaults = []error{
	store.ErrNotFound, store.ErrDenied, transfer.ErrNotArchive, transfer.ErrUnsafePath, transfer.ErrOverLimit, gzip.ErrHeader, gzip.ErrChecksum,
}

// blameJob marks the failures that another VM would meet too.
func blameJob(what string, err error) error {
	_, onDisk := errors.AsType[*os.PathError](err)
	_, inTheWay := errors.AsType[*os.LinkError](err)
	badPath := (onDisk || inTheWay) && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EIO)
	badSource := slices.ContainsFunc(sourceFaults, func(kind error) bool { return errors.Is(err, kind) })
	if badPath || badSource {
		return unmet("%s: %v", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func (w *workspace) fetchWorkdir(ctx context.Context, mover transfer.Mover, name string, into *os.Root) error {
	scratch, err := os.OpenRoot(w.dirs.agent)
	if err != nil {
		return err
	}
	defer scratch.Close()
	const archiveName = "workdir.tar.gz"
	object, err := mover.Stat(ctx, name)
	if most := transfer.WorkdirLimits.Bytes; err == nil && object.Size > most {
		return fmt.Errorf("the archive is %w of %d GB; name data under inputs instead", transfer.ErrOverLimit, most/1e9)
	}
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
	if name == "" || strings.HasSuffix(name, "/") {
		return fetchFolder(ctx, mover, name, root, path)
	}
	object, err := mover.Stat(ctx, name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return fetchFolder(ctx, mover, name+"/", root, path)
	case err != nil:
		return err
	case object.Size > 0:
		return mover.Download(ctx, object, root, path)
	}
	// Some tools mark a folder with an empty object of its name. The VM may be allowed to read one and not to list.
	below, err := mover.Objects(ctx, name+"/")
	if store.Ignore(err, store.ErrDenied) != nil {
		return err
	}
	if len(below) > 0 || object.TypedAsFolder {
		return mover.DownloadTree(ctx, below, name+"/", root, path)
	}
	return mover.Download(ctx, object, root, path)
}

func fetchFolder(ctx context.Context, mover transfer.Mover, prefix string, root *os.Root, path string) error {
	objects, err := mover.Objects(ctx, prefix)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return store.ErrNotFound
	}
	return mover.DownloadTree(ctx, objects, prefix, root, path)
}
