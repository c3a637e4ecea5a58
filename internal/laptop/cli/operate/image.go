package operate

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/image"
)

func imageCommand(a *app.App) *cobra.Command {
	build := imageBuildCommand(a)
	cmd := &cobra.Command{
		Use: "image", Short: "Work with the VM image", Example: build.Example, Args: flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(build, imageCleanCommand(a))
	return cmd
}

func imageBuildCommand(a *app.App) *cobra.Command {
	var recipe image.Recipe
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Bake the VM image with Packer",
		Long: `Bake a new image of the family mayfly. New jobs use it at once, unless the deployment names an image;
jobs under way keep theirs. It needs packer and gcloud.

It builds on the subnetwork mayfly-image-build if the zone's region has one, and otherwise makes a network and removes it.`,
		Example: "  mayfly image build --project acme-gpu --zone us-central1-a --prepull pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runImageBuild(cmd.Context(), a, recipe) },
	}
	cmd.Flags().StringVar(&recipe.Project, "project", "", "the Google Cloud project's `ID`")
	cmd.Flags().StringVar(&recipe.Zone, "zone", "", "where the build VM runs; it needs no GPU")
	cmd.Flags().StringVar(&recipe.Subnetwork, "subnetwork", "", "a subnetwork of your own for the build VM, with NAT and SSH from IAP")
	cmd.Flags().StringArrayVar(&recipe.Prepull, "prepull", nil, "a container `IMAGE` to bake in; can be repeated")
	return cmd
}

func runImageBuild(ctx context.Context, a *app.App, recipe image.Recipe) error {
	isLocal := a.Target().IsLocal()
	switch {
	case !isLocal && !deploy.ValidProject(recipe.Project):
		return badinput.Errorf("--project needs a project's ID, such as acme-gpu")
	case placement.RegionOf(placement.RegionOf(recipe.Zone)) == "":
		return badinput.Errorf("--zone needs a zone for the build VM, such as us-central1-a")
	case isLocal && (recipe.Subnetwork != "" || len(recipe.Prepull) > 0):
		return badinput.Errorf("the local cloud's image is only a name, so it takes no --subnetwork or --prepull")
	}
	if !isLocal {
		if err := image.CheckPrograms(); err != nil {
			return err
		}
		if recipe.Subnetwork != "" {
			recipe.VM = image.NewVMName()
			return image.RunPacker(ctx, recipe, a.Stderr)
		}
		if err := image.CheckTunnel(ctx); err != nil {
			return err
		}
	}
	site, err := deploy.SignIn(ctx, a.Target(), recipe.Project, deploy.DefaultName)
	if err != nil {
		return err
	}
	defer a.OutliveClosedPipes()() // A reader that goes must not keep the network from being removed.
	builder := imageBuilder(a, site)
	builder.Tidy(ctx, func(question string) bool { return app.IsTerminal(a.Stdin) && a.Ask(ctx, question) })
	return builder.Build(ctx, recipe)
}

func imageCleanCommand(a *app.App) *cobra.Command {
	var project string
	cmd := &cobra.Command{
		Use:     "clean",
		Short:   "Remove what a killed image build has left",
		Long:    "Remove the VM, the disk and the network of an image build that was killed. A build that is under way fails. Images stay.",
		Example: "  mayfly image clean --project acme-gpu",
		Args:    flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := deploy.SignIn(cmd.Context(), a.Target(), project, deploy.DefaultName)
			if err != nil {
				return err
			}
			return imageBuilder(a, site).Clean(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&project, "project", "", "the Google Cloud project's `ID`")
	return cmd
}

func imageBuilder(a *app.App, site *deploy.Site) image.Builder {
	return image.Builder{Site: site, Say: a.Say, Output: a.Stderr}
}
