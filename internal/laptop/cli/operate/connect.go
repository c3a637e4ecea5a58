package operate

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/profile"
)

func connectCommand(a *app.App) *cobra.Command {
	var o siteOptions
	cmd := &cobra.Command{
		Use:     "connect",
		Short:   "Make a profile for a deployment that someone else made",
		Long:    "Make a profile for an existing deployment. It needs no Terraform, only a submitter's or a viewer's rights.",
		Example: "  mayfly connect --project acme-gpu",
		Args:    flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := o.signIn(cmd.Context(), a)
			if err == nil {
				_, _, err = saveProfile(cmd.Context(), a, site, profile.Submitter)
			}
			return err
		},
	}
	o.bind(cmd)
	return cmd
}

// saveProfile also returns what a command line must start with to use the profile, which is nothing if it is the chosen one.
func saveProfile(ctx context.Context, a *app.App, site *deploy.Site, role profile.Role) (p profile.Profile, prefix string, err error) {
	if p, err = site.Profile(ctx, role); err != nil {
		return p, "", err
	}
	home, err := profile.HomeOf(a.Env)
	if err != nil {
		return p, "", err
	}
	name, err := home.Save(p)
	if err != nil {
		return p, "", err
	}
	if (profile.Target{Env: a.Env}).Name() == name {
		a.Say("Saved the profile %s. Commands now use it, unless they are given --local.", name)
	} else {
		a.Say("Saved the profile. To use it: export %s=%s", profile.Variable, name)
		prefix = profile.Variable + "=" + name + " "
	}
	if a.JSON {
		err = a.PrintJSON(p.Deployment)
	}
	return p, prefix, err
}
