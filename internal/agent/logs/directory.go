package logs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/transfer"
)

const (
	// The pause between copies doubles from the first to the longest.
	firstCopyPause = 2 * time.Second
	maxCopyPause   = 30 * time.Second
	// copyShare keeps copying to a tenth of the time, so that checkpoints have the link.
	copyShare = 10
	// maxCopiedBytes bounds a file, as each that changes is sent whole.
	maxCopiedBytes = 1e9
	// lastCopyLimit bounds the copy that follows the job's end, while the GPUs bill.
	lastCopyLimit = 30 * time.Second
)

// copier copies the log directory as it grows. Files that the job deletes stay in Storage.
type copier struct {
	dir, prefix string
	mover       transfer.Mover
	warn        func(string)
	// copied holds each file as it was listed before its last copy.
	copied map[string]transfer.TreeFile
}

// CopyDir starts to copy a directory. The function returned makes the last copy, once the job is gone.
func CopyDir(ctx context.Context, dir string, to Destination) (finish func()) {
	c := &copier{
		dir: dir, prefix: to.Prefix, warn: to.Warn,
		mover: transfer.Mover{Bucket: to.Bucket, Patience: lastCopyLimit}, copied: map[string]transfer.TreeFile{},
	}
	ctx, cancel := context.WithCancel(ctx)
	jobGone, done := make(chan struct{}), make(chan error, 1)
	go func() { done <- c.follow(ctx, jobGone) }()
	return func() {
		defer cancel()
		defer time.AfterFunc(lastCopyLimit, cancel).Stop()
		close(jobGone)
		var err error
		select {
		case err = <-done:
		case <-to.ShuttingDown:
			defer time.AfterFunc(shutdownBacklogLimit, cancel).Stop()
			err = <-done
		}
		if err != nil {
			to.Warn(fmt.Sprintf("the copy of MAYFLY_LOG_DIR is incomplete: %v", err))
		}
	}
}

// follow returns how the last copy went. An earlier one can fail merely because the job is writing.
func (c *copier) follow(ctx context.Context, jobGone <-chan struct{}) error {
	var took time.Duration
	for pause := firstCopyPause; ; pause = min(2*pause, maxCopyPause) {
		select {
		case <-jobGone:
			return c.copyChanged(ctx)
		case <-time.After(max(pause, copyShare*took)):
			began := time.Now()
			_ = c.copyChanged(ctx)
			took = time.Since(began)
		}
	}
}

func (c *copier) copyChanged(ctx context.Context) error {
	files, err := transfer.ListTree(c.dir, c.warn)
	if err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The job is removing things, or has removed the directory itself.
		}
		return err
	}
	files = slices.DeleteFunc(files, func(file transfer.TreeFile) bool {
		if file.Size > maxCopiedBytes {
			c.warn(fmt.Sprintf("%q in MAYFLY_LOG_DIR is over 1 GB, and no longer copied", file.Path))
		}
		return file.Size > maxCopiedBytes || c.copied[file.Path] == file
	})
	// One file's failure must not keep the others back.
	errs := make([]error, len(files))
	err = transfer.Each(ctx, files, func(ctx context.Context, i int, file transfer.TreeFile) error {
		errs[i] = c.mover.UploadFiles(ctx, c.dir, []transfer.TreeFile{file}, c.prefix, c.warn)
		return nil
	})
	if err != nil {
		return err
	}
	for i, file := range files {
		if errs[i] == nil {
			c.copied[file.Path] = file
		} else {
			err = errs[i]
		}
	}
	return err
}
