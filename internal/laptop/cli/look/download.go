package look

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/download"
)

func downloadCommand(a *app.App) *cobra.Command {
	var o download.Options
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
		Args: cobra.MatchAll(flags.Takes("ID", "DIR"), func(cmd *cobra.Command, _ []string) error {
			switch given := cmd.Flags().Changed; {
			case given("attempt") && o.Attempt < 1:
				return errors.New("--attempt counts from 1")
			case given("checkpoint") && o.Checkpoint == "":
				return errors.New("--checkpoint is empty")
			default:
				return cmd.ValidateFlagGroups()
			}
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.ConnectFor(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			downloader := download.Downloader{Client: c, Report: a, Env: a.Env}
			got, err := downloader.Download(cmd.Context(), args[0], args[1], o)
			listing := a.Command("checkpoints %s", got.ID)
			switch {
			case errors.Is(err, download.ErrNoCheckpoint):
				return badinput.Errorf("job %s has no such checkpoint; \"%s\" shows what it has", got.ID, listing)
			case errors.Is(err, snapshot.ErrDamaged):
				return fmt.Errorf("%w\nIf the job is running, it may just have pruned it; \"%s\" shows the others", err, listing)
			case err != nil:
				return err
			case a.JSON:
				return a.PrintJSON(got)
			case got.Anything || o.Checkpoint != "":
				a.Say("Downloaded %s, %s, to %s", show.Counted(len(got.Files), "file"), show.Size(got.Bytes), got.Dir)
			case o.LogDir:
				a.Say("Nothing has been copied from the MAYFLY_LOG_DIR of job %s.", got.ID)
			case o.Partial:
				a.Say("Nothing was stored from that attempt's MAYFLY_OUTPUT_DIR. One that is preempted, lost or cancelled stores none.")
			default:
				a.Say("Job %s left nothing in MAYFLY_OUTPUT_DIR.", got.ID)
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&o.Attempt, "attempt", 0, "take it from attempt `N`")
	cmd.Flags().BoolVar(&o.Partial, "partial", false, "fetch what an attempt that failed or was cancelled left in its output directory (default the last attempt)")
	cmd.Flags().BoolVar(&o.LogDir, "log-dir", false, "fetch MAYFLY_LOG_DIR as copied so far, in a folder for each attempt")
	cmd.Flags().StringVar(&o.Checkpoint, "checkpoint", "", "fetch the checkpoint with this `PATH`, \"latest\", or any path in the newest snapshot; \".\" is all of it")
	cmd.MarkFlagsMutuallyExclusive("partial", "log-dir", "checkpoint")
	return cmd
}
