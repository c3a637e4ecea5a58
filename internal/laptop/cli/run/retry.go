package run

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func retryCommand(a *app.App) *cobra.Command {
	var asked spec.Reference
	var budget string
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Run a finished job again from its last checkpoint, and print the new ID",
		Long: `Make ID.r2, a new job with the last checkpoint and the spend of one that failed or was
cancelled, and print its ID. Asking twice makes one job. A retry of ID.r2 is ID.r3.`,
		Example: "  mayfly wait \"$(mayfly retry train-1)\"\n  mayfly retry train-1 --budget 4000\n  mayfly retry train-1.r2 --fresh",
		Args:    flags.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("budget") {
				var err error
				if asked.Budget, err = spec.ParseUSD(budget); err != nil {
					return badinput.Errorf("--budget: %v", err)
				}
			}
			asked.ID = args[0]
			return retry(cmd.Context(), a, asked)
		},
	}
	cmd.Flags().BoolVar(&asked.Fresh, "fresh", false, "repeat any finished job from its start")
	cmd.Flags().StringVar(&budget, "budget", "", "a new budget in `USD`, of which what is spent already is a part")
	return cmd
}

func retry(ctx context.Context, a *app.App, asked spec.Reference) error {
	c, err := a.ConnectFor(ctx, asked.ID)
	if err != nil {
		return err
	}
	retried, err := c.Retry(ctx, asked, client.AnswerLimit)
	switch {
	case err != nil:
		return err
	case !retried.Accepted:
		a.Say("The retry is published, but the submit function has not answered yet. It starts once the function does.")
	case retried.Existed:
		a.Say("Job %s was retried before, and is not run again. To go on from %s once that is over, retry %[2]s.", asked.ID, retried.ID)
	}
	return printStarted(ctx, a, c, retried.ID)
}
