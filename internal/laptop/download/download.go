// Package download fetches a job's artifacts, its log directory or a checkpoint into a folder on this machine.
package download

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/progress"
	"mayfly.dev/mayfly/internal/laptop/shell"
)

// Options choose what of a job is downloaded. Their zero value means its artifacts.
type Options struct {
	// Attempt counts from 1. If it is 0, the choice is left open.
	Attempt int
	// Partial takes what an attempt left in its output directory, however it ended. Of an array it takes the tasks
	// that have succeeded.
	Partial bool
	// LogDir takes the copies of MAYFLY_LOG_DIR.
	LogDir bool
	// Checkpoint is a checkpoint's path, "latest", or any path in the newest snapshot.
	Checkpoint string
}

func (o Options) kind() protocol.DataKind {
	switch {
	case o.LogDir:
		return protocol.Logs
	case o.Checkpoint != "":
		return protocol.Snapshots
	default:
		return protocol.Artifacts
	}
}

// Result is what was downloaded.
type Result struct {
	ID    string   `json:"id"`
	Dir   string   `json:"dir"`
	Files []string `json:"files"`
	Bytes int64    `json:"bytes"`
	// Anything is also set if there were only empty folders.
	Anything bool `json:"-"`
}

// Downloader downloads from one deployment.
type Downloader struct {
	Client *client.Client
	Report progress.Reporter
	// Env says where a relative folder starts.
	Env shell.Env
}

// Download fetches something of a job's into a folder. A download that was cut short goes on where it stopped.
func (d Downloader) Download(ctx context.Context, id, dir string, o Options) (Result, error) {
	got := Result{ID: id, Dir: dir, Files: []string{}}
	status, err := d.Client.Status(ctx, id)
	if err != nil {
		return got, err
	}
	if err := client.CheckStored(status, o.kind()); err != nil {
		return got, err
	}
	switch {
	case status.Tasks != nil:
		err = d.downloadTasks(ctx, status, o, &got)
	case o.Attempt > len(status.Attempts):
		err = badinput.Errorf("job %s has had %s", id, show.Counted(len(status.Attempts), "attempt"))
	case o.Checkpoint != "":
		err = d.downloadCheckpoint(ctx, o, &got)
	default:
		err = d.downloadFolder(ctx, status, o, &got)
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		err = badinput.Errorf("%v", err)
	}
	return got, err
}

func (d Downloader) downloadFolder(ctx context.Context, status job.Status, o Options, got *Result) error {
	prefix, err := d.prefixOf(status, o)
	if err != nil {
		return err
	}
	return d.downloadTree(ctx, got, func() ([]transfer.Placed, error) {
		objects, err := d.Client.Data().Objects(ctx, prefix)
		return transfer.Place(objects, prefix), err
	})
}

// prefixOf chooses the folder in the data bucket. It never lets what a failed attempt left pass for the job's artifacts.
func (d Downloader) prefixOf(status job.Status, o Options) (string, error) {
	last := len(status.Attempts)
	switch {
	case o.LogDir && o.Attempt > 0:
		return protocol.LogDirPrefix(status.ID, o.Attempt), nil
	case o.LogDir:
		return protocol.JobLogDirPrefix(status.ID), nil
	case o.Partial && last == 0:
		return "", badinput.Errorf("job %s has had no attempt; its state is %s", status.ID, client.StateText(status))
	case o.Partial:
		if o.Attempt > 0 {
			last = o.Attempt
		}
		attempt := status.Attempts[last-1]
		if attempt.Outcome == nil {
			return "", badinput.Errorf("attempt %d of job %s is not over; its output directory is stored when it ends", last, status.ID)
		}
		for _, warning := range attempt.Warnings {
			d.Report.Say("Warning from attempt %d: %s", last, warning)
		}
		return protocol.ArtifactPrefix(status.ID, last), nil
	case o.Attempt > 0 && (status.Artifacts == nil || o.Attempt != last):
		return "", badinput.Errorf("attempt %d of job %s has not succeeded; add --partial for what it left", o.Attempt, status.ID)
	case status.Artifacts == nil:
		var advice string
		if status.State == job.Failed && last > 0 {
			advice = fmt.Sprintf(". For what it left, add --attempt %d --partial", last)
		}
		return "", badinput.Errorf("job %s has no artifacts: only a job that succeeded does, and its state is %s%s", status.ID, client.StateText(status), advice)
	default:
		source, err := spec.ParseObjectURL(*status.Artifacts)
		return source.Name, err
	}
}

func (d Downloader) downloadTasks(ctx context.Context, status job.Status, o Options, got *Result) error {
	switch {
	case o.Attempt > 0 || o.LogDir || o.Checkpoint != "":
		return badinput.Errorf("%s is an array, and each of its tasks has its own; name one, such as %[1]s.0", status.ID)
	case status.Artifacts == nil && !o.Partial:
		return badinput.Errorf("not every task of %s has succeeded, and its state is %s. For the artifacts of those that have, add --partial", status.ID, client.StateText(status))
	}
	arrays, err := d.Client.Lineage(ctx, status.ID)
	if err != nil {
		return err
	}
	return d.downloadTree(ctx, got, func() ([]transfer.Placed, error) { return d.Client.Data().TaskArtifacts(ctx, arrays) })
}

// listingTries allows for a running job that replaces its log files: one that goes after the listing is not found.
const listingTries = 3

func (d Downloader) downloadTree(ctx context.Context, got *Result, list func() ([]transfer.Placed, error)) error {
	mover := d.Client.Data()
	mover.Warn = func(message string) { d.Report.Say("Warning: %s", message) }
	if err := os.MkdirAll(d.Env.Path(got.Dir), 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(d.Env.Path(got.Dir))
	if err != nil {
		return err
	}
	defer root.Close()
	for tries := 1; ; tries++ {
		objects, err := list()
		if err != nil {
			return err
		}
		got.Files, got.Bytes, got.Anything = got.Files[:0], 0, len(objects) > 0
		for _, object := range objects {
			got.Bytes += object.Size
		}
		advance, end := d.Report.Transfer("Downloading", got.Bytes)
		mover.Progress = advance
		files, err := mover.DownloadAll(ctx, objects, root, ".")
		end()
		for _, file := range files {
			got.Files = append(got.Files, file.Path)
		}
		if !errors.Is(err, store.ErrNotFound) || tries == listingTries {
			return err
		}
	}
}
