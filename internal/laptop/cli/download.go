package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// downloaded is what download reports.
type downloaded struct {
	ID    string   `json:"id"`
	Dir   string   `json:"dir"`
	Files []string `json:"files"`
	Bytes int64    `json:"bytes"`
	// anything is also set if there were only empty folders.
	anything bool
}

// downloadOptions choose what of a job is downloaded. Their zero value means its artifacts.
type downloadOptions struct {
	attempt         int
	partial, logDir bool
	checkpoint      string
}

func (o downloadOptions) kind() protocol.DataKind {
	switch {
	case o.logDir:
		return protocol.Logs
	case o.checkpoint != "":
		return protocol.Snapshots
	default:
		return protocol.Artifacts
	}
}

func (a *app) downloadCommand() *cobra.Command {
	var o downloadOptions
	cmd := &cobra.Command{
		Use:   "download ID DIR",
		Short: "Download a job's artifacts, or a checkpoint",
		Long: `Download what a job that succeeded left in MAYFLY_OUTPUT_DIR or, with a flag, something else of a job's.
Files of the same name in DIR are replaced, and others kept. A checkpoint replaces nothing.
A download that was cut short goes on where it stopped.
Each task of an array gets a folder named by its index; --partial takes those that have succeeded so far.`,
		Example: `  mayfly download train-1 ./model
  mayfly download train-1 ./debris --attempt 2 --partial
  mayfly download train-1 ./ckpt --checkpoint latest
  mayfly download train-1 ./tb --log-dir`,
		Args: cobra.MatchAll(takes("ID", "DIR"), func(cmd *cobra.Command, _ []string) error {
			switch given := cmd.Flags().Changed; {
			case given("attempt") && o.attempt < 1:
				return errors.New("--attempt counts from 1")
			case given("checkpoint") && o.checkpoint == "":
				return errors.New("--checkpoint is empty")
			default:
				return cmd.ValidateFlagGroups()
			}
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connectFor(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			got, err := a.download(cmd.Context(), c, args[0], args[1], o)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(got)
			case got.anything || o.checkpoint != "":
				a.say("Downloaded %s, %s, to %s", show.Counted(len(got.Files), "file"), size(got.Bytes), got.Dir)
			case o.logDir:
				a.say("Nothing has been copied from the MAYFLY_LOG_DIR of job %s.", got.ID)
			case o.partial:
				a.say("Nothing was stored from that attempt's MAYFLY_OUTPUT_DIR. One that is preempted, lost or cancelled stores none.")
			default:
				a.say("Job %s left nothing in MAYFLY_OUTPUT_DIR.", got.ID)
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&o.attempt, "attempt", 0, "take it from attempt `N`")
	cmd.Flags().BoolVar(&o.partial, "partial", false, "fetch what an attempt that failed or was cancelled left in its output directory (default the last attempt)")
	cmd.Flags().BoolVar(&o.logDir, "log-dir", false, "fetch MAYFLY_LOG_DIR as copied so far, in a folder for each attempt")
	cmd.Flags().StringVar(&o.checkpoint, "checkpoint", "", "fetch the checkpoint with this `PATH`, \"latest\", or any path in the newest snapshot; \".\" is all of it")
	cmd.MarkFlagsMutuallyExclusive("partial", "log-dir", "checkpoint")
	return cmd
}

func (a *app) download(ctx context.Context, c *client.Client, id, dir string, o downloadOptions) (downloaded, error) {
	got := downloaded{ID: id, Dir: dir, Files: []string{}}
	status, err := c.Status(ctx, id)
	switch err = cmp.Or(err, checkStored(status, o.kind())); {
	case err != nil:
		return got, err
	case status.Tasks != nil:
		err = a.downloadTasks(ctx, c, status, o, &got)
	case o.attempt > len(status.Attempts):
		return got, badInput("job %s has had %s", id, show.Counted(len(status.Attempts), "attempt"))
	case o.checkpoint != "":
		err = a.downloadCheckpoint(ctx, c, o, &got)
	default:
		var prefix string
		if prefix, err = a.prefixOf(status, o); err == nil {
			err = a.downloadTree(ctx, c, &got, func() ([]transfer.Placed, error) {
				objects, err := c.Data().Objects(ctx, prefix)
				return transfer.Place(objects, prefix), err
			})
		}
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		err = badInput("%v", err)
	}
	return got, err
}

// prefixOf never lets what a failed attempt left pass for the job's artifacts.
func (a *app) prefixOf(status job.Status, o downloadOptions) (string, error) {
	last := len(status.Attempts)
	switch {
	case o.logDir && o.attempt > 0:
		return protocol.LogDirPrefix(status.ID, o.attempt), nil
	case o.logDir:
		return protocol.JobLogDirPrefix(status.ID), nil
	case o.partial && last == 0:
		return "", badInput("job %s has had no attempt; its state is %s", status.ID, stateText(status))
	case o.partial:
		if o.attempt > 0 {
			last = o.attempt
		}
		attempt := status.Attempts[last-1]
		if attempt.Outcome == nil {
			return "", badInput("attempt %d of job %s is not over; its output directory is stored when it ends", last, status.ID)
		}
		for _, warning := range attempt.Warnings {
			a.say("Warning from attempt %d: %s", last, warning)
		}
		return protocol.ArtifactPrefix(status.ID, last), nil
	case o.attempt > 0 && (status.Artifacts == nil || o.attempt != last):
		return "", badInput("attempt %d of job %s has not succeeded; add --partial for what it left", o.attempt, status.ID)
	case status.Artifacts == nil:
		var advice string
		if status.State == job.Failed && last > 0 {
			advice = fmt.Sprintf(". For what it left, add --attempt %d --partial", last)
		}
		return "", badInput("job %s has no artifacts: only a job that succeeded does, and its state is %s%s", status.ID, stateText(status), advice)
	default:
		source, err := spec.ParseObjectURL(*status.Artifacts)
		return source.Name, err
	}
}

func (a *app) downloadTasks(ctx context.Context, c *client.Client, status job.Status, o downloadOptions, got *downloaded) error {
	switch {
	case o.attempt > 0 || o.logDir || o.checkpoint != "":
		return badInput("%s is an array, and each of its tasks has its own; name one, such as %[1]s.0", status.ID)
	case status.Artifacts == nil && !o.partial:
		return badInput("not every task of %s has succeeded, and its state is %s. For the artifacts of those that have, add --partial", status.ID, stateText(status))
	}
	arrays, err := c.Lineage(ctx, status.ID)
	if err != nil {
		return err
	}
	return a.downloadTree(ctx, c, got, func() ([]transfer.Placed, error) { return c.Data().TaskArtifacts(ctx, arrays) })
}

func (a *app) downloadTree(ctx context.Context, c *client.Client, got *downloaded, list func() ([]transfer.Placed, error)) error {
	mover := c.Data()
	mover.Warn = func(message string) { a.say("Warning: %s", message) }
	if err := os.MkdirAll(a.env.Path(got.Dir), 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(a.env.Path(got.Dir))
	if err != nil {
		return err
	}
	defer root.Close()
	// A running job replaces its log files, and one that goes after the listing is not found.
	for tries := 1; ; tries++ {
		objects, err := list()
		if err != nil {
			return err
		}
		got.Files, got.Bytes, got.anything = got.Files[:0], 0, len(objects) > 0
		for _, object := range objects {
			got.Bytes += object.Size
		}
		bar := a.progress("Downloading", got.Bytes)
		mover.Progress = bar.advance
		files, err := mover.DownloadAll(ctx, objects, root, ".")
		bar.close()
		for _, file := range files {
			got.Files = append(got.Files, file.Path)
		}
		if !errors.Is(err, store.ErrNotFound) || tries == listingTries {
			return err
		}
	}
}

const listingTries = 3
