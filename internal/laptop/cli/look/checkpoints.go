package look

import (
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
)

func checkpointsCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:     "checkpoints ID",
		Short:   "List a job's durable checkpoints, newest first",
		Example: "  mayfly checkpoints train-1\n  mayfly download train-1 ./ckpt --checkpoint step-500",
		Args:    flags.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.ConnectFor(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			checkpoints, err := c.Checkpoints(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case a.JSON:
				for i, saved := range checkpoints {
					checkpoints[i].Snapshot = saved.ForShow()
				}
				return a.PrintJSON(checkpoints)
			case len(checkpoints) == 0:
				a.Say("Job %s has no durable checkpoint.", args[0])
				return nil
			}
			rows := [][]string{{"PATH", "ATTEMPT", "SIZE", "SAVED", "LAYOUT"}}
			for _, saved := range checkpoints {
				path := labelled(saved.Snapshot)
				if saved.PassedOver {
					path += " (passed over)"
				}
				rows = append(rows, []string{path, show.Optional(saved.Attempt, "inherited"), show.Size(saved.Bytes), humanize.Time(saved.SavedAt), saved.Layout})
			}
			return a.PrintTable(rows)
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
