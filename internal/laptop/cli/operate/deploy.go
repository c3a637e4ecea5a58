package operate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/provider/providers"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/cli/view"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/follow"
	"mayfly.dev/mayfly/internal/laptop/profile"
	"mayfly.dev/mayfly/internal/laptop/submit"
)

type deployOptions struct {
	siteOptions
	regions, variables []string
	yes, unlock, smoke bool
}

func (o *deployOptions) bind(cmd *cobra.Command) {
	o.siteOptions.bind(cmd)
	cmd.Flags().BoolVar(&o.yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&o.unlock, "unlock", false, "first free the state's lock, which a killed run leaves behind")
}

func deployCommand(a *app.App) *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy",
		Short: "Create, change or upgrade a deployment with Terraform",
		Long: `Show Terraform's plan, ask, and apply it. It is safe to repeat, also while jobs run.

The state and the settings are kept in the bucket PROJECT-mayfly-state, so a flag that is left out
keeps its last value. It needs terraform or tofu and, unless the CLI is from a release's archive, Go.`,
		Example: `  mayfly deploy --project acme-gpu --region us-central1 --region us-east4
  mayfly deploy --project acme-gpu --var 'submitters=["group:ml@example.com"]'`,
		Args: flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return runDeploy(cmd.Context(), a, o) },
	}
	o.bind(cmd)
	cmd.Flags().StringSliceVar(&o.regions, "region", nil, "a region for jobs; repeat it to name them all, with the buckets' region first")
	cmd.Flags().StringArrayVar(&o.variables, "var", nil, "a variable of the module, as `NAME=JSON`; null restores its default")
	cmd.Flags().BoolVar(&o.smoke, "smoke", false, "run a small job with gpu: none afterwards, without asking")
	return cmd
}

func runDeploy(ctx context.Context, a *app.App, o deployOptions) error {
	given, err := deploy.ParseVariables(o.regions, o.variables)
	if err := cmp.Or(err, checkCanAsk(a, o.yes)); err != nil {
		return err
	}
	site, err := o.signIn(ctx, a)
	if err != nil {
		return err
	}
	variables, err := site.NextSettings(ctx, given)
	if err != nil {
		return err
	}
	regions := variables.Regions()
	if len(placement.NewMarket(regions...).Offers(spec.Job{}.Need())) == 0 {
		a.Say("Note: none of these regions sells H100s, so jobs must name another gpu. us-central1 and europe-west4 do.")
	}

	a.Say("Building the functions and the agent, then planning. The first build takes a few minutes.")
	options := deploy.Options{Output: a.Stderr, Unlock: o.unlock, Confirm: confirm(ctx, a, o.yes, "Apply this plan?")}
	changed, err := site.Deploy(ctx, variables, regions[0], options)
	if ctx.Err() != nil {
		return app.ExitError{Status: app.ExitInterrupted, Message: "interrupted. Run the same command again to finish."}
	}
	if err != nil {
		return err
	}
	if !changed {
		a.Say("The deployment is up to date.")
	}
	p, name, err := saveProfile(ctx, a, site, profile.Operator)
	if err != nil {
		return err
	}
	if o.smoke || (changed && !o.yes && a.Ask(ctx, "Run a smoke job with gpu: none now? It costs about a cent.")) {
		return smoke(ctx, a, p)
	}
	a.Say("To check it with a job that costs about a cent:\n  echo 'run: echo hello' | %s=%s mayfly run --gpu none -", profile.Variable, name)
	return nil
}

func smoke(ctx context.Context, a *app.App, p profile.Profile) error {
	c, err := client.New(ctx, p.Access(), p.Deployment, providers.Connect)
	if err != nil {
		return err
	}
	// The result on stdout is the deployment, and the job is reached through its profile and not through --local.
	plain := *a
	plain.JSON, plain.Local = false, false
	smokeJob := deploy.SmokeJob(submit.NewID("smoke"))
	submitter := submit.Submitter{Client: c, Report: a, Insist: true}
	if err := submitter.Submit(ctx, smokeJob, nil); err != nil {
		return plain.DetachedIfInterrupted(err)
	}
	if err := view.Await(ctx, &plain, c, smokeJob.ID, &follow.Output{Client: c, Report: a, To: a.Stderr}); err != nil {
		return fmt.Errorf("the deployment is applied, but its smoke job did not succeed; try \"mayfly doctor\". %s", err.Error())
	}
	return nil
}
