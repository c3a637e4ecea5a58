// Package image builds the VM image, on a network that it makes and removes, and cleans up after a build that was killed.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/builder"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/localcloud"
)

// keptSubnetwork is the one that the runbook has a user make by hand. Where it exists it is used, and stays.
const keptSubnetwork = "mayfly-image-build"

// Builder builds in one project.
type Builder struct {
	Site *deploy.Site
	Say  func(format string, args ...any)
	// Output shows what Packer says.
	Output io.Writer
}

// ZoneIn names a zone that sells small VMs: not every region has one that ends in -a.
func ZoneIn(region string) string {
	zone := region + "-b"
	for _, machine := range placement.Builtin().Machines {
		if zones := machine.Regions[region].Zones; len(zones) > 0 {
			if zone = zones[0]; machine.GPU == placement.NoGPU {
				break
			}
		}
	}
	return zone
}

// NewVMName names a build's VM and its disk, so that they can be found again.
func NewVMName() string { return fmt.Sprintf("%s-%d", builder.Name, time.Now().UnixMilli()) }

// Build bakes a new image of the family mayfly. However it ends, it removes all else that it made, or says what is left.
func (b Builder) Build(ctx context.Context, recipe Recipe) error {
	client, err := builder.NewClient(ctx, b.Site.Access, b.Site.Project)
	if err != nil {
		return err
	}
	region := placement.RegionOf(recipe.Zone)
	recipe.Project, recipe.VM, recipe.Subnetwork = b.Site.Project, NewVMName(), keptSubnetwork
	if recipe.OSLogin, err = client.UsesOSLogin(ctx); err != nil {
		return err
	}
	hasNetwork, err := client.HasSubnetwork(ctx, region, keptSubnetwork)
	if err != nil {
		return err
	}
	made := []builder.Resource{
		{Kind: builder.VM, Name: recipe.VM, Zone: recipe.Zone}, {Kind: builder.Disk, Name: recipe.VM, Zone: recipe.Zone},
	}
	b.Say("Building the VM image in %s. If this is killed, \"%s\" removes what the build has made.", recipe.Zone, b.cleanCommand())
	if !hasNetwork {
		b.Say("Making the network %s for it.", builder.Name)
		if err = client.CreateNetwork(ctx, region); errors.Is(err, builder.ErrNetworkExists) {
			return fmt.Errorf("%w, so another build is under way or was killed. Wait for it, or run \"%s\"", err, b.cleanCommand())
		}
		made = append(made, builder.Resource{Kind: builder.Network, Name: builder.Name, Regions: []string{region}})
		recipe.Subnetwork = builder.Name
	}
	if err == nil {
		err = b.bake(ctx, recipe)
	}
	b.Say("Removing what the build has made, which can take a few minutes.")
	b.removeOrSay(ctx, client, made)
	if err != nil {
		return fmt.Errorf("build the image: %w", err)
	}
	b.Say("The image is built.")
	return nil
}

func (b Builder) bake(ctx context.Context, recipe Recipe) error {
	if b.Site.IsLocal() {
		return localcloud.PlayPacker(ctx, b.Site.Access, recipe.Zone, recipe.Subnetwork, recipe.VM)
	}
	return RunPacker(ctx, recipe, b.Output)
}

// removeOrSay returns no error, as an image that is built is good whatever is left, and an interrupt's error is not shown.
func (b Builder) removeOrSay(ctx context.Context, client *builder.Client, resources []builder.Resource) {
	if err := client.Remove(ctx, resources); err != nil {
		b.Say("Something of the image build is left, and may bill:\n%v\nRun \"%s\" to remove it.", err, b.cleanCommand())
	}
}

func (b Builder) cleanCommand() string {
	if b.Site.IsLocal() {
		return "mayfly image clean --local"
	}
	return "mayfly image clean --project " + b.Site.Project
}
