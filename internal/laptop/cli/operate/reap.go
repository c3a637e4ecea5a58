package operate

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/cli/view"
)

func reapCommand(a *app.App) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "reap",
		Short: "Delete the orphaned VMs and disks now, or show which the sweep would",
		Long: `Delete the VMs and loose disks that no job owns, by the rule that the sweep applies each minute.
It works while the functions are down. Anyone may use --dry-run; deleting is for operators.`,
		Example: "  mayfly reap --dry-run",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return reap(cmd.Context(), a, dryRun) },
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list them, and delete nothing")
	return cmd
}

func reap(ctx context.Context, a *app.App, dryRun bool) error {
	connect, verb := a.ConnectAsOperator, "Deleting"
	if dryRun {
		connect, verb = a.Connect, "The reaper would delete"
	}
	c, err := connect(ctx)
	if err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	orphans := survey.Reapable()
	a.Say("%s %d of %s.", verb, len(orphans), show.Counted(len(survey.Resources), "resource"))
	if err = view.PrintResources(a, orphans); err == nil && !dryRun {
		err = c.Reap(ctx, orphans)
	}
	return cmp.Or(err, view.Incomplete(survey), view.Doubt(survey))
}
