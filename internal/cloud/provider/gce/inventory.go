package gce

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// ResourceKind tells VMs from disks.
type ResourceKind string

// The kinds of resource.
const (
	KindVM   ResourceKind = "vm"
	KindDisk ResourceKind = "disk"
)

// Resource is something that bills.
type Resource struct {
	Kind   ResourceKind `json:"kind"`
	Name   string       `json:"name"`
	Zone   string       `json:"zone"`
	JobID  string       `json:"job_id"`
	Status string       `json:"status"`
	// Type is the machine type or the disk type.
	Type      string    `json:"type"`
	SizeGB    int64     `json:"size_gb,omitzero"`
	Attached  bool      `json:"attached,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	// VM has a VM's state and sequence.
	VM job.VM `json:"-"`
}

// Inventory is what Compute lists under the deployment's label.
type Inventory struct {
	Resources []Resource
	// Unreachable names the zones that did not answer. Compute returns such partial lists with 200.
	Unreachable []string
}

// vmPage is below Compute's 500, as each VM carries its whole job: 500 of the largest take 300 MB to decode.
const vmPage = 200

// Inventory lists the deployment's VMs and disks in every zone.
func (c *Client) Inventory(ctx context.Context) (Inventory, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	filter := new(fmt.Sprintf(`labels.%s = "%s"`, protocol.DeploymentLabel, c.deployment.Name))
	var vms, disks Inventory
	var group errgroup.Group
	group.Go(func() error { return c.listVMs(ctx, filter, &vms) })
	group.Go(func() error { return c.listDisks(ctx, filter, &disks) })
	if err := group.Wait(); err != nil {
		return Inventory{}, err
	}
	all := Inventory{
		Resources:   append(vms.Resources, disks.Resources...),
		Unreachable: slices.Compact(slices.Sorted(slices.Values(append(vms.Unreachable, disks.Unreachable...)))),
	}
	slices.SortStableFunc(all.Resources, func(a, b Resource) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

func (c *Client) listVMs(ctx context.Context, filter *string, into *Inventory) error {
	pages := c.instances.AggregatedList(ctx, &computepb.AggregatedListInstancesRequest{
		Project: c.deployment.Project, Filter: filter, MaxResults: new(uint32(vmPage)),
	})
	defer func() { into.notePage(pages.Response) }()
	for scope, err := range pages.All() {
		if err != nil {
			return fmt.Errorf("list VMs: %w", err)
		}
		into.notePage(pages.Response)
		for _, vm := range scope.Value.GetInstances() {
			into.Resources = append(into.Resources, Resource{
				Kind: KindVM, Name: vm.GetName(), Zone: path.Base(vm.GetZone()), JobID: protocol.LabelledJob(vm.GetLabels()),
				Status: vm.GetStatus(), Type: path.Base(vm.GetMachineType()), CreatedAt: parseTime(vm.GetCreationTimestamp()),
				VM: job.VM{State: stateOf(vm.GetStatus()), Sequence: assignmentIn(metadataMap(vm.GetMetadata())).Sequence},
			})
		}
	}
	return nil
}

func (c *Client) listDisks(ctx context.Context, filter *string, into *Inventory) error {
	pages := c.disks.AggregatedList(ctx, &computepb.AggregatedListDisksRequest{Project: c.deployment.Project, Filter: filter})
	defer func() { into.notePage(pages.Response) }()
	for scope, err := range pages.All() {
		if err != nil {
			return fmt.Errorf("list disks: %w", err)
		}
		into.notePage(pages.Response)
		for _, disk := range scope.Value.GetDisks() {
			into.Resources = append(into.Resources, Resource{
				Kind: KindDisk, Name: disk.GetName(), Zone: path.Base(disk.GetZone()), JobID: protocol.LabelledJob(disk.GetLabels()),
				Status: disk.GetStatus(), Type: path.Base(disk.GetType()), SizeGB: disk.GetSizeGb(),
				Attached: len(disk.GetUsers()) > 0, CreatedAt: parseTime(disk.GetCreationTimestamp()),
			})
		}
	}
	return nil
}

func (inv *Inventory) notePage(response any) {
	if page, ok := response.(interface{ GetUnreachables() []string }); ok {
		inv.Unreachable = append(inv.Unreachable, page.GetUnreachables()...)
	}
}
