package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/localcloud"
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

func (a *app) deployCommand() *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy",
		Short: "Create, change or upgrade a deployment with Terraform",
		Long: `Show Terraform's plan, ask, and apply it. It is safe to repeat, also while jobs run.

The state and the settings are kept in the bucket PROJECT-mayfly-state, so a flag that is left out
keeps its last value. It needs terraform or tofu and, unless the CLI is from a release's archive, Go.`,
		Example: `  mayfly deploy --project acme-gpu --region us-central1 --region us-east4
  mayfly deploy --project acme-gpu --var 'submitters=["group:ml@example.com"]'`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.deploy(cmd.Context(), o) },
	}
	o.bind(cmd)
	cmd.Flags().StringSliceVar(&o.regions, "region", nil, "a region for jobs; repeat it to name them all, with the buckets' region first")
	cmd.Flags().StringArrayVar(&o.variables, "var", nil, "a variable of the module, as `NAME=JSON`; null restores its default")
	cmd.Flags().BoolVar(&o.smoke, "smoke", false, "run a small job with gpu: none afterwards, without asking")
	return cmd
}

// given reads the flags into variables.
func (o deployOptions) given() (deploy.Variables, error) {
	variables := deploy.Variables{}
	for _, assignment := range o.variables {
		name, value, ok := strings.Cut(assignment, "=")
		switch {
		case !ok || slices.Contains([]string{"project_id", "name", "regions", "source_zip", "agent_binary", "delete_data"}, name):
			return nil, badInput("--var %s: write NAME=JSON, for a variable that no other flag sets", assignment)
		case json.Valid([]byte(value)):
			variables[name] = json.RawMessage(value)
		case strings.ContainsAny(value, `[{"`):
			return nil, badInput(`--var %s: the value is not JSON; write a list like '%s=["a", "b"]'`, assignment, name)
		default:
			variables.Set(name, value)
		}
	}
	known := placement.Builtin().Regions()
	for _, region := range o.regions {
		if !slices.Contains(known, region) {
			return nil, badInput("--region: %q has no GPUs that Mayfly knows; %s", region, spec.Suggest(region, known))
		}
	}
	if len(o.regions) > 0 {
		variables.Set("regions", o.regions)
	}
	return variables, nil
}

// settle lays the flags over the last deploy's settings, and returns the regions.
func settle(ctx context.Context, site *deploy.Site, saved, given deploy.Variables) ([]string, error) {
	var before, regions []string
	_ = json.Unmarshal(saved["regions"], &before) // There are none before the first deploy.
	maps.Copy(saved, given)
	maps.DeleteFunc(saved, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	if json.Unmarshal(saved["regions"], &regions) != nil || len(regions) == 0 {
		return nil, badInput("a first deploy needs --region, such as us-central1")
	}
	if len(before) > 0 && before[0] != regions[0] {
		return nil, badInput("the first --region must stay %s: it holds the buckets, and moving them would lose their data", before[0])
	}
	for _, region := range before {
		if slices.Contains(regions, region) {
			continue
		}
		if err := site.CheckIdle(ctx); err != nil {
			return nil, fmt.Errorf("--region leaves out %s, which would take its network from any job there: %w", region, err)
		}
	}
	return regions, nil
}

func (a *app) deploy(ctx context.Context, o deployOptions) error {
	given, err := o.given()
	if err := cmp.Or(err, a.checkCanAsk(o.yes)); err != nil {
		return err
	}
	site, cloud, err := a.site(ctx, o.siteOptions)
	if err != nil {
		return err
	}
	variables, err := site.Settings(ctx)
	if err != nil {
		return err
	}
	regions, err := settle(ctx, site, variables, given)
	if err != nil {
		return err
	}
	if len(placement.NewMarket(regions...).Offers(spec.Job{}.Need())) == 0 {
		a.say("Note: none of these regions sells H100s, so jobs must name another gpu. us-central1 and europe-west4 do.")
	}

	a.say("Building the functions and the agent, then planning. The first build takes a few minutes.")
	changed, err := site.Deploy(ctx, variables, regions[0], deploy.Options{Output: a.stderr, Unlock: o.unlock, Confirm: a.confirm(ctx, o.yes, "Apply this plan?")})
	if ctx.Err() != nil {
		return exitError{exitInterrupted, "interrupted. Run the same command again to finish."}
	}
	if err != nil {
		return err
	}
	if !changed {
		a.say("The deployment is up to date.")
	}
	p, err := a.saveProfile(ctx, site, cloud, localcloud.Client.OperatorToken)
	if err != nil {
		return err
	}
	if o.smoke || (changed && !o.yes && a.ask(ctx, "Run a smoke job with gpu: none now? It costs about a cent.")) {
		return a.smoke(ctx, p)
	}
	a.say("To check it with a job that costs about a cent:\n  echo 'run: echo hello' | %s=%s mayfly run --gpu none -", profileVariable, p.file)
	return nil
}

// smoke runs the smallest job that touches every part: a function, a VM, the agent and both buckets.
func (a *app) smoke(ctx context.Context, p profile) error {
	c, err := client.New(ctx, p.access(), p.Deployment)
	if err != nil {
		return err
	}
	smoke := spec.Job{
		ID: newID("smoke"), GPU: spec.GPUs{{Model: placement.NoGPU}}, Timeout: spec.Duration(5 * time.Minute),
		Run: spec.Command{Script: `echo "Mayfly works." | tee "$MAYFLY_OUTPUT_DIR/smoke.txt"`},
	}
	teller := *a
	teller.json, teller.local = false, false
	if err := teller.submit(ctx, c, draft{job: smoke}, true); err != nil {
		return err
	}
	if err := teller.await(ctx, c, smoke.ID, &logPrinter{app: a, client: c, out: a.stderr}); err != nil {
		return fmt.Errorf("the deployment is applied, but its smoke job did not succeed; try \"mayfly doctor\". %s", err.Error())
	}
	return nil
}

func (a *app) connectCommand() *cobra.Command {
	var o siteOptions
	cmd := &cobra.Command{
		Use:     "connect",
		Short:   "Make a profile for a deployment that someone else made",
		Long:    "Make a profile for an existing deployment. It needs no Terraform, only a submitter's or a viewer's rights.",
		Example: "  mayfly connect --project acme-gpu && export MAYFLY_PROFILE=main",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, cloud, err := a.site(cmd.Context(), o)
			if err == nil {
				_, err = a.saveProfile(cmd.Context(), site, cloud, localcloud.Client.SubmitterToken)
			}
			return err
		},
	}
	o.bind(cmd)
	return cmd
}

func (a *app) saveProfile(ctx context.Context, site *deploy.Site, cloud *localcloud.Client, token localToken) (p profile, err error) {
	if p.Deployment, err = site.Deployment(ctx); err != nil {
		return p, err
	}
	if cloud != nil {
		p.Endpoint, p.Token = cloud.Endpoint, token(*cloud, p.Name)
	}
	name, err := a.save(p)
	if err != nil {
		return p, err
	}
	a.say("Saved the profile. To use it: export %s=%s", profileVariable, name)
	if p.file = name; a.json {
		err = a.printJSON(p.Deployment)
	}
	return p, err
}

func (a *app) destroyCommand() *cobra.Command {
	var o deployOptions
	var deleteData bool
	cmd := &cobra.Command{
		Use:     "destroy",
		Short:   "Remove a deployment, keeping its data unless told",
		Long:    "Remove a deployment. It refuses while jobs run. The two buckets stay unless told, and a later deploy takes them up again.",
		Example: "  mayfly destroy --project acme-gpu\n  mayfly destroy --project acme-gpu --delete-data --yes",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := a.checkCanAsk(o.yes); err != nil {
				return err
			}
			site, _, err := a.site(ctx, o.siteOptions)
			if err != nil {
				return err
			}
			fate := "Its buckets stay, with every job's record, logs and artifacts."
			if deleteData {
				fate = "Every job's record, logs, checkpoints and artifacts go with it."
			}
			question := fmt.Sprintf("Remove the deployment %s from %s? %s", site.Name, site.Project, fate)
			if err := site.Destroy(ctx, deleteData, deploy.Options{Output: a.stderr, Unlock: o.unlock, Confirm: a.confirm(ctx, o.yes, question)}); err != nil {
				return fmt.Errorf("destroy %s in %s: %w", site.Name, site.Project, err)
			}
			a.say("The deployment is removed. %s\nThe VM images and gs://%s serve the whole project, and stay.", fate, site.StateBucket())
			return nil
		},
	}
	o.bind(cmd)
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "delete both buckets and all that they hold")
	return cmd
}

func (a *app) bundleCommand() *cobra.Command {
	var withModule bool
	cmd := &cobra.Command{
		Use:     "bundle DIR",
		Short:   "Build the two files that the Terraform module needs",
		Long:    "Build the functions' source zip and the agent, for using the Terraform module without this CLI.",
		Example: "  mayfly bundle ./bundle\n  mayfly bundle --module ./vendor/mayfly",
		Args:    takes("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if withModule {
				if err := deploy.Unpack(a.env.Path(args[0])); err != nil {
					return badInput("%v; give --module a new folder", err)
				}
			}
			if err := deploy.Bundle(cmd.Context(), a.env.Path(args[0])); err != nil {
				return err
			}
			files := struct {
				SourceZip   string `json:"source_zip"`
				AgentBinary string `json:"agent_binary"`
			}{filepath.Join(args[0], deploy.SourceZip), filepath.Join(args[0], deploy.AgentBinary)}
			if a.json {
				return a.printJSON(files)
			}
			a.print("%s\n%s", files.SourceZip, files.AgentBinary)
			return nil
		},
	}
	cmd.Flags().BoolVar(&withModule, "module", false, "also write the module to DIR/terraform, with the catalog that it reads, and the image template to DIR/images")
	return cmd
}
