package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/spec"
)

// mountAll links each of the job's mounts into the working directory. They lie outside it and last as
// long as the VM, so that clearing an attempt's directories never walks into a bucket.
func (w *workspace) mountAll(ctx context.Context) error {
	for i, path := range slices.Sorted(maps.Keys(w.Job.Mounts)) {
		point := filepath.Join(mountDir, strconv.Itoa(i))
		err := w.mount(ctx, w.Job.Mounts[path], w.dirs.stored(point))
		if err == nil {
			err = w.link(filepath.Clean(path), w.dirs.seen(point))
		}
		if err != nil {
			return blameJob("mount "+path, fmt.Errorf("%s: %w", w.Job.Mounts[path], err))
		}
	}
	return nil
}

func (w *workspace) mount(ctx context.Context, address, point string) error {
	if entries, err := os.Open(point); err == nil {
		// An earlier attempt mounted it. Opening it fails if gcsfuse has died since, and the VM is then unfit.
		return entries.Close()
	} else if !errors.Is(err, os.ErrNotExist) {
		return broken("the mount of %s has failed: %v", address, err)
	}
	url, err := spec.ParseObjectURL(address)
	if err != nil {
		return err
	}
	args := append(slices.Clone(w.gcsfuse[1:]), "--implicit-dirs", "-o", "ro", "-o", "allow_other")
	prefix := strings.TrimSuffix(url.Name, "/")
	if prefix != "" {
		args, prefix = append(args, "--only-dir="+prefix), prefix+"/"
	}
	if err := checkFolder(ctx, w.Buckets(url.Bucket), prefix); err != nil {
		return err
	}
	if err := os.MkdirAll(point, 0o777); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, w.gcsfuse[0], append(args, url.Bucket, point)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &complaint, &complaint, time.Second
	if err := store.Ignore(proctree.Run(cmd), exec.ErrWaitDelay); err != nil {
		said := strings.TrimSpace(complaint.String())
		return broken("gcsfuse could not mount %s: %v: %s", address, err, said[strings.LastIndexByte(said, '\n')+1:])
	}
	// It has left a daemon, which the job needs while it saves, and which no signal for the job may reach.
	proctree.Spare()
	return nil
}

// checkFolder names what gcsfuse would not: it shows a mistyped prefix as an empty directory.
func checkFolder(ctx context.Context, bucket store.Objects, prefix string) error {
	return transfer.Retry(ctx, fetchPatience, func() error {
		for _, err := range bucket.List(ctx, prefix, "") {
			return err
		}
		return fmt.Errorf("a folder with objects in it is %w", store.ErrNotFound)
	}, store.ErrNotFound, store.ErrDenied)
}

// link replaces whatever the workdir has at a path, such as a sample of the data.
func (w *workspace) link(path, target string) error {
	if err := w.makeDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.dirs.stored(workDir))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.RemoveAll(path); err != nil {
		return err
	}
	return root.Symlink(target, path)
}
