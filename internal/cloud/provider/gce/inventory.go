package gce

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// vmPage is below Compute's 500, as each VM carries its whole job: 500 of the largest take 300 MB to decode.
const vmPage = 200

// List implements provider.Provider. It goes by the deployment's label, in every zone.
func (c *Client) List(ctx context.Context) (provider.Inventory, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	filter := new(fmt.Sprintf(`labels.%s = "%s"`, protocol.DeploymentLabel, c.deployment.Name))
	var vms, disks provider.Inventory
	var group errgroup.Group
	group.Go(func() error { return c.listVMs(ctx, filter, &vms) })
	group.Go(func() error { return c.listDisks(ctx, filter, &disks) })
	if err := group.Wait(); err != nil {
		return provider.Inventory{}, err
	}
	provider.ShareOwners(vms.Resources, disks.Resources)
	all := provider.Inventory{
		Resources:   append(vms.Resources, disks.Resources...),
		Unreachable: slices.Compact(slices.Sorted(slices.Values(append(vms.Unreachable, disks.Unreachable...)))),
	}
	slices.SortStableFunc(all.Resources, func(a, b provider.Resource) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

func (c *Client) listVMs(ctx context.Context, filter *string, into *provider.Inventory) error {
	pages := c.instances.AggregatedList(ctx, &computepb.AggregatedListInstancesRequest{
		Project: c.deployment.Project, Filter: filter, MaxResults: new(uint32(vmPage)),
	})
	defer func() { notePage(into, pages.Response) }()
	for scope, err := range pages.All() {
		if err != nil {
			return fmt.Errorf("list VMs: %w", err)
		}
		notePage(into, pages.Response)
		for _, vm := range scope.Value.GetInstances() {
			assignment := assignmentIn(vm.GetMetadata())
			state := c.vmOf(vm, assignment)
			into.Resources = append(into.Resources, provider.Resource{
				Kind: provider.KindVM, Name: vm.GetName(), Zone: path.Base(vm.GetZone()),
				JobID:  cmp.Or(assignment.JobID, protocol.LabelledJob(vm.GetLabels())),
				Status: vm.GetStatus(), Type: path.Base(vm.GetMachineType()), CreatedAt: parseTime(vm.GetCreationTimestamp()),
				Owner: state.Owner, VM: state,
			})
		}
	}
	return nil
}

func (c *Client) listDisks(ctx context.Context, filter *string, into *provider.Inventory) error {
	pages := c.disks.AggregatedList(ctx, &computepb.AggregatedListDisksRequest{Project: c.deployment.Project, Filter: filter})
	defer func() { notePage(into, pages.Response) }()
	for scope, err := range pages.All() {
		if err != nil {
			return fmt.Errorf("list disks: %w", err)
		}
		notePage(into, pages.Response)
		for _, disk := range scope.Value.GetDisks() {
			into.Resources = append(into.Resources, provider.Resource{
				Kind: provider.KindDisk, Name: disk.GetName(), Zone: path.Base(disk.GetZone()), JobID: protocol.LabelledJob(disk.GetLabels()),
				Status: disk.GetStatus(), Type: path.Base(disk.GetType()), SizeGB: disk.GetSizeGb(),
				Attached: len(disk.GetUsers()) > 0, CreatedAt: parseTime(disk.GetCreationTimestamp()), Owner: c.ownerOf(disk.GetName(), ""),
			})
		}
	}
	return nil
}

// notePage notes the zones that did not answer. Compute returns such partial lists with 200.
func notePage(inv *provider.Inventory, response any) {
	if page, ok := response.(interface{ GetUnreachables() []string }); ok {
		inv.Unreachable = append(inv.Unreachable, page.GetUnreachables()...)
	}
}
