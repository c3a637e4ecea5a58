package operate

import (
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/deploy"
)

func imageCommand(a *app.App) *cobra.Command {
	var image deploy.Image
	build := &cobra.Command{
		Use:     "build",
		Short:   "Bake the VM image with Packer",
		Long:    "Bake a new image of the family mayfly. New jobs use it at once, unless the deployment names an image;\njobs under way keep theirs. It needs packer and gcloud.",
		Example: "  mayfly image build --project acme-gpu --zone us-central1-a --prepull pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime",
		Args:    flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case a.Target().IsLocal():
				return badinput.Errorf("the local cloud needs no image: its VMs run this machine's programs")
			case !deploy.ValidProject(image.Project):
				return badinput.Errorf("--project needs a project's ID, such as acme-gpu")
			case placement.RegionOf(placement.RegionOf(image.Zone)) == "":
				return badinput.Errorf("--zone needs the zone of the build network, such as us-central1-a")
			}
			return deploy.BuildImage(cmd.Context(), image, a.Stderr)
		},
	}
	build.Flags().StringVar(&image.Project, "project", "", "the Google Cloud project's `ID`")
	build.Flags().StringVar(&image.Zone, "zone", "", "where the build VM runs; it needs no GPU")
	build.Flags().StringVar(&image.Subnetwork, "subnetwork", "", "the build VM's subnetwork (default mayfly-image-build)")
	build.Flags().StringArrayVar(&image.Prepull, "prepull", nil, "a container `IMAGE` to bake in; can be repeated")

	cmd := &cobra.Command{
		Use: "image", Short: "Work with the VM image", Example: build.Example, Args: flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(build)
	return cmd
}
