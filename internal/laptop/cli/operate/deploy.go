package operate

import (
	"cmp"
	"context"
	"errors"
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
	"mayfly.dev/mayfly/internal/laptop/doctor"
	"mayfly.dev/mayfly/internal/laptop/follow"
	"mayfly.dev/mayfly/internal/laptop/prepare"
	"mayfly.dev/mayfly/internal/laptop/profile"
	"mayfly.dev/mayfly/internal/laptop/submit"
)

type deployOptions struct {
	siteOptions
	regions, variables []string
	yes, unlock, smoke bool

	buildImage, skipChecks bool
	quota                  []string
	email                  string
}

func (o *deployOptions) bind(cmd *cobra.Command) {
	o.siteOptions.bind(cmd)
	cmd.Flags().BoolVar(&o.yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&o.unlock, "unlock", false, "first remove what a killed run leaves behind: the state's lock, and an image build's VM and network")
}

func deployCommand(a *app.App) *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy",
		Short: "Create, change or upgrade a deployment with Terraform",
		Long: `Show Terraform's plan, ask, and apply it. It is safe to repeat, also while jobs run.

A first deploy checks your rights, the policies and the quotas before it creates anything. It then offers to enable
the first APIs, to build the VM image, and to ask Google for GPU quota. With --yes it enables the APIs, and does
the other two only if their flags say so.

The state and the settings are kept in the bucket PROJECT-mayfly-state, so a flag that is left out
keeps its last value. It needs terraform or tofu and, unless the CLI is from a release's archive, Go.
The image build needs packer and gcloud.`,
		Example: `  mayfly deploy --project acme-gpu --region us-central1 --region us-east4
  mayfly deploy --project acme-gpu --region us-central1 --yes --build-image --request-quota H100:8
  mayfly deploy --project acme-gpu --var 'submitters=["group:GROUP@DOMAIN"]'`,
		Args: flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return runDeploy(cmd.Context(), a, o) },
	}
	o.bind(cmd)
	cmd.Flags().StringSliceVar(&o.regions, "region", nil, "a region for jobs; repeat it to name them all, with the buckets' region first")
	cmd.Flags().StringArrayVar(&o.variables, "var", nil, "a variable of the module, as `NAME=JSON`; null restores its default")
	cmd.Flags().BoolVar(&o.smoke, "smoke", false, "run a small job with gpu: none afterwards, without asking")
	cmd.Flags().BoolVar(&o.buildImage, "build-image", false, "build the VM image if the project has none, without asking")
	cmd.Flags().StringArrayVar(&o.quota, "request-quota", nil, "ask Google for Spot quota of `MODEL:COUNT` in each region that has less; can be repeated")
	cmd.Flags().StringVar(&o.email, "email", "", "the `ADDRESS` to which Google answers a request for quota, if not your account's")
	cmd.Flags().BoolVar(&o.skipChecks, "skip-checks", false, "do not check rights, policies and quotas first")
	return cmd
}

func runDeploy(ctx context.Context, a *app.App, o deployOptions) error {
	given, err := deploy.ParseVariables(o.regions, o.variables)
	gpus, quotaErr := prepare.ParseQuota(o.quota, o.email)
	if err := cmp.Or(err, quotaErr, checkCanAsk(a, o.yes)); err != nil {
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

	if err := deploy.CheckPrograms(); err != nil {
		return err
	}
	defer a.OutliveClosedPipes()() // A reader that goes must not keep the image build's network from being removed.
	preparation, err := prepare.Project(ctx, site, variables, o.toPrepare(ctx, a, gpus))
	if err != nil {
		return cmp.Or(ctx.Err(), err) // Ctrl-C at a question is no refusal.
	}

	a.Say("Building the functions and the agent, then planning. The first build takes a few minutes.")
	options := deploy.Options{Output: a.Stderr, Unlock: o.unlock, Confirm: confirm(ctx, a, o.yes, "Apply this plan?")}
	options.BeforeApply = func() error { return preparation.Carry(ctx) }
	changed, err := site.Deploy(ctx, variables, regions[0], options)
	if ctx.Err() != nil {
		const advice = `interrupted. Run the same command again to finish, or "mayfly destroy" to remove what is deployed.`
		return app.ExitError{Status: app.ExitInterrupted, Message: advice}
	}
	if err != nil {
		return err
	}
	if !changed {
		a.Say("The deployment is up to date.")
	}
	return errors.Join(welcome(ctx, a, o, site, changed), preparation.Unfiled())
}

func (o deployOptions) toPrepare(ctx context.Context, a *app.App, gpus []placement.GPUs) prepare.Options {
	options := prepare.Options{
		Say: a.Say, Output: a.Stderr, Show: func(f doctor.Finding) { printFinding(a.Say, f) },
		BuildImage: o.buildImage, Quota: gpus, Email: o.email, SkipChecks: o.skipChecks, WasKilled: o.unlock,
	}
	if !o.yes {
		options.Ask = func(question string) bool { return a.Ask(ctx, question) }
	}
	return options
}

// welcome saves the profile of a deployment that is applied, and leads to its first job.
func welcome(ctx context.Context, a *app.App, o deployOptions, site *deploy.Site, changed bool) error {
	p, choice, err := saveProfile(ctx, a, site, profile.Operator)
	if err != nil {
		return err
	}
	if o.smoke || (changed && !o.yes && a.Ask(ctx, "Run a smoke job with gpu: none now? It costs about a cent.")) {
		return smoke(ctx, a, p)
	}
	a.Say("To check it with a job that costs about a cent:\n  echo 'run: echo hello' | %smayfly run --gpu none -", choice)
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
