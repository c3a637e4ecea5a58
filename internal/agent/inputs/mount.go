package inputs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/agent/machine"
	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Mounter mounts folders of Storage, for reading only.
type Mounter struct {
	// Gcsfuse is the command that does it.
	Gcsfuse []string
	Buckets machine.Buckets
}

// Mount puts a gs:// address at a path, for as long as the VM lives. It can be repeated.
func (m Mounter) Mount(ctx context.Context, address, point string) error {
	if entries, err := os.Open(point); err == nil {
		// An earlier attempt mounted it. Opening it fails if gcsfuse has died since, and the VM is then unfit.
		return entries.Close()
	} else if !errors.Is(err, os.ErrNotExist) {
		return ending.Broken("the mount of %s has failed: %v", address, err)
	}
	url, err := spec.ParseObjectURL(address)
	if err != nil {
		return err
	}
	args := append(slices.Clone(m.Gcsfuse[1:]), "--implicit-dirs", "-o", "ro", "-o", "allow_other")
	prefix := strings.TrimSuffix(url.Name, "/")
	if prefix != "" {
		args, prefix = append(args, "--only-dir="+prefix), prefix+"/"
	}
	if err := checkFolder(ctx, m.Buckets(url.Bucket), prefix); err != nil {
		return err
	}
	if err := os.MkdirAll(point, 0o777); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, machine.FetchPatience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, m.Gcsfuse[0], append(args, url.Bucket, point)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &complaint, &complaint, time.Second
	if err := store.Ignore(proctree.Run(cmd), exec.ErrWaitDelay); err != nil {
		said := strings.TrimSpace(complaint.String())
		lastLine := said[strings.LastIndexByte(said, '\n')+1:]
		return ending.Broken("gcsfuse could not mount %s: %v: %s", address, err, lastLine)
	}
	// It has left a daemon, which the job needs while it saves, and which no signal for the job may reach.
	proctree.Spare()
	return nil
}

// checkFolder names what gcsfuse would not: it shows a mistyped prefix as an empty directory.
func checkFolder(ctx context.Context, bucket store.Objects, prefix string) error {
	return transfer.Retry(ctx, machine.FetchPatience, func() error {
		for _, err := range bucket.List(ctx, prefix, "") {
			return err
		}
		return fmt.Errorf("a folder with objects in it is %w", store.ErrNotFound)
	}, store.ErrNotFound, store.ErrDenied)
}
