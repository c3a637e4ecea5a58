package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/agent"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// latestCheckpoint stands for the newest, unless one has that very path.
const latestCheckpoint = "latest"

func (a *app) checkpointsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "checkpoints ID",
		Short:   "List a job's durable checkpoints, newest first",
		Example: "  mayfly checkpoints train-1\n  mayfly download train-1 ./ckpt --checkpoint step-500",
		Args:    takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connectFor(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			checkpoints, err := c.Checkpoints(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				for i, saved := range checkpoints {
					checkpoints[i].Snapshot = saved.ForShow()
				}
				return a.printJSON(checkpoints)
			case len(checkpoints) == 0:
				a.say("Job %s has no durable checkpoint.", args[0])
				return nil
			}
			rows := [][]string{{"PATH", "ATTEMPT", "SIZE", "SAVED", "LAYOUT"}}
			for _, saved := range checkpoints {
				rows = append(rows, []string{labelled(saved.Snapshot) + map[bool]string{true: " (passed over)"}[saved.PassedOver], text(saved.Attempt, "inherited"), size(saved.Bytes), humanize.Time(saved.SavedAt), saved.Layout})
			}
			return a.printTable(rows)
		},
	}
}

// labelled is a checkpoint's path, with a warning if nothing proved it whole.
func labelled(saved protocol.Snapshot) string {
	if saved.Unverified {
		return saved.Name() + " (unverified)"
	}
	return saved.Name()
}

func (a *app) chooseCheckpoint(ctx context.Context, c *client.Client, id string, o downloadOptions) (job.Checkpoint, error) {
	checkpoints, err := c.Checkpoints(ctx, id)
	if err != nil {
		return job.Checkpoint{}, err
	}
	checkpoints = slices.DeleteFunc(checkpoints, func(saved job.Checkpoint) bool {
		return o.attempt > 0 && (saved.Attempt == nil || *saved.Attempt != o.attempt)
	})
	wanted := filepath.Clean(o.checkpoint)
	switch i := slices.IndexFunc(checkpoints, func(saved job.Checkpoint) bool { return saved.Path == wanted || saved.Name() == wanted }); {
	case i >= 0:
		return checkpoints[i], nil
	case len(checkpoints) > 0:
		return checkpoints[0], nil // It may hold the path, such as that of the best checkpoint.
	default:
		return job.Checkpoint{}, a.noSuchCheckpoint(id)
	}
}

func (a *app) noSuchCheckpoint(id string) error {
	return badInput("job %s has no such checkpoint; \"%s\" shows what it has", id, a.command("checkpoints %s", id))
}

// downloadCheckpoint puts a checkpoint, or another path in the newest snapshot, where it was in the checkpoint directory.
// It appears there only once it is whole.
func (a *app) downloadCheckpoint(ctx context.Context, c *client.Client, o downloadOptions, got *downloaded) error {
	chosen, err := a.chooseCheckpoint(ctx, c, got.ID, o)
	if err != nil {
		return err
	}
	wanted := filepath.ToSlash(filepath.Clean(o.checkpoint))
	if wanted == latestCheckpoint || wanted == chosen.Name() {
		wanted = chosen.Path
	}
	if !filepath.IsLocal(wanted) {
		return a.noSuchCheckpoint(got.ID)
	}
	dir := a.env.Path(got.Dir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if wanted != "." {
		if err := checkVacant(filepath.Join(dir, wanted)); err != nil {
			return err
		}
	}
	// Named after the snapshot, so that the next try finds it.
	scratch := filepath.Join(dir, ".mayfly-partial-"+string(protocol.KeyOf(chosen.Prefix+chosen.SavedAt.String()+wanted)))
	lock := flock.New(scratch + ".lock")
	if locked, err := lock.TryLock(); err == nil && !locked {
		return badInput("this checkpoint is being downloaded to %s already", got.Dir)
	}
	defer lock.Close()
	defer os.Remove(lock.Path())
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	mover, bar := c.Data(), a.progress("Downloading", chosen.Bytes)
	defer bar.close()
	mover.Progress = bar.advance
	restorer := snapshot.Restorer{Mover: mover, Target: snapshot.Resuming{Disk: snapshot.Disk{Root: scratch}}, Only: wanted}
	restored, err := restorer.Restore(ctx, chosen.Snapshot)
	if err == nil || errors.Is(err, snapshot.ErrDamaged) || !transfer.WorthResuming(err) {
		defer agent.RemoveTree(scratch) //nolint:errcheck // The download's own outcome says more.
	}
	if errors.Is(err, snapshot.ErrDamaged) {
		return fmt.Errorf("%w\nIf the job is running, it may just have pruned it; \"%s\" shows the others", err, a.command("checkpoints %s", got.ID))
	}
	if err != nil {
		return err
	}
	landed := filepath.Join(scratch, snapshot.CheckpointDir)
	if _, err := os.Lstat(filepath.Join(landed, wanted)); err != nil {
		return a.noSuchCheckpoint(got.ID)
	}
	got.Bytes = restored.Written
	if got.Files, err = filesWithoutMarkers(landed); err != nil {
		return err
	}
	return moveContents(landed, dir, wanted)
}

// filesWithoutMarkers lists a restored checkpoint, and removes the files through which a job and its agent speak.
func filesWithoutMarkers(dir string) ([]string, error) {
	files := []string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Name() == snapshot.CommitFile || entry.Name() == snapshot.SavedFile:
			_ = os.Remove(filepath.Join(dir, path)) // In a read-only directory it does no harm.
		default:
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func checkVacant(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return badInput("%s exists, and a checkpoint is never mixed with other files; remove it, or choose another folder", path)
	}
	return nil
}

// moveContents moves all or, if a name is taken, nothing.
func moveContents(from, to, checkpoint string) error {
	paths, err := vacantPaths(from, to, checkpoint)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := os.Rename(filepath.Join(from, path), filepath.Join(to, path)); err != nil {
			return err
		}
	}
	return nil
}

// vacantPaths lists what is to be moved. The directories above a checkpoint may be there, as they hold its siblings too.
func vacantPaths(from, to, checkpoint string) (paths []string, err error) {
	err = filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || source == from {
			return err
		}
		path, _ := filepath.Rel(from, source) // The walk stays under from.
		if there, err := os.Lstat(filepath.Join(to, path)); err == nil && there.IsDir() && strings.HasPrefix(checkpoint, path+"/") {
			return nil
		}
		paths = append(paths, path)
		if err := checkVacant(filepath.Join(to, path)); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	return paths, err
}
