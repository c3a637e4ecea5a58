package money

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/cli/view"
)

func resourcesCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "resources",
		Short: "List every VM and disk that still bills",
		Long: `List every VM and disk of this deployment, from Compute's own inventory and not from Mayfly's records.
Each is owned by a job, an orphan that the sweep deletes, foreign (it has only the label), or unknown.`,
		Example: "  mayfly resources\n  test \"$(mayfly resources --json)\" = '[]'",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return resources(cmd.Context(), a) },
	}
}

func resources(ctx context.Context, a *app.App) error {
	c, err := a.Connect(ctx)
	if err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	return view.PrintSurvey(a, survey)
}
