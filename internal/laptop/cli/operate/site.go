package operate

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/deploy"
)

// siteOptions name a deployment for the commands that come before, or outlast, its profile.
type siteOptions struct {
	project, name string
}

func (o *siteOptions) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.project, "project", "", "the Google Cloud project's `ID`")
	cmd.Flags().StringVar(&o.name, "name", deploy.DefaultName, "the deployment's name; a project can hold several")
}

// checkCanAsk fails at the start, and not after minutes of planning.
func checkCanAsk(a *app.App, yes bool) error {
	if !yes && !app.IsTerminal(a.Stdin) {
		return badinput.Errorf("there is no terminal to ask on; add --yes to go ahead without asking")
	}
	return nil
}

func confirm(ctx context.Context, a *app.App, yes bool, question string) func() error {
	return func() error {
		if yes || a.Ask(ctx, question) {
			return nil
		}
		return badinput.Errorf("stopped; the deployment is as it was")
	}
}

func (o siteOptions) signIn(ctx context.Context, a *app.App) (*deploy.Site, error) {
	return deploy.SignIn(ctx, a.Target(), o.project, o.name)
}
