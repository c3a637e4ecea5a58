package builder

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"
)

// Kind is what a resource is.
type Kind string

// The kinds, in the order in which they can be deleted.
const (
	VM      Kind = "VM"
	Disk    Kind = "disk"
	Network Kind = "network"
)

// Resource is something that a build makes.
type Resource struct {
	Kind Kind
	Name string
	// Zone is that of a VM or a disk. Regions are where a network has a subnetwork.
	Zone    string
	Regions []string
	Created time.Time
}

func (r Resource) String() string {
	if r.Kind == Network {
		return fmt.Sprintf("the network %s, with its NAT", r.Name)
	}
	return fmt.Sprintf("the %s %s in %s", r.Kind, r.Name, r.Zone)
}

// byName finds a build's VM and disk. Packer gives the disk no label, and does not let it go with its VM.
const byName = `name eq "` + Name + `-[0-9]+"`

// Find lists what all builds have, be they under way or killed, in the order for Remove.
func (c *Client) Find(ctx context.Context) (found []Resource, _ error) {
	vms := &pb.AggregatedListInstancesRequest{Project: c.project, Filter: new(byName)}
	for scope, err := range c.instances.AggregatedList(ctx, vms).All() {
		if err != nil {
			return nil, refusal{"list the VMs", err}
		}
		for _, vm := range scope.Value.GetInstances() {
			found = append(found, resourceOf(VM, vm))
		}
	}
	disks := &pb.AggregatedListDisksRequest{Project: c.project, Filter: new(byName)}
	for scope, err := range c.disks.AggregatedList(ctx, disks).All() {
		if err != nil {
			return nil, refusal{"list the disks", err}
		}
		for _, disk := range scope.Value.GetDisks() {
			found = append(found, resourceOf(Disk, disk))
		}
	}
	network, err := c.networks.Get(ctx, &pb.GetNetworkRequest{Project: c.project, Network: Name})
	if err != nil {
		return found, unlessMissing(refusal{"look for the network", err})
	}
	resource := Resource{Kind: Network, Name: Name, Created: timeOf(network.GetCreationTimestamp())}
	for _, link := range network.GetSubnetworks() {
		resource.Regions = append(resource.Regions, path.Base(path.Dir(path.Dir(link)))) // .../REGION/subnetworks/NAME
	}
	return append(found, resource), nil
}

type zonal interface {
	GetName() string
	GetZone() string
	GetCreationTimestamp() string
}

func resourceOf(kind Kind, z zonal) Resource {
	return Resource{Kind: kind, Name: z.GetName(), Zone: path.Base(z.GetZone()), Created: timeOf(z.GetCreationTimestamp())}
}

// timeOf takes a time that it cannot read for the present, so that the resource is not removed for its age.
func timeOf(timestamp string) time.Time {
	at, err := time.Parse(time.RFC3339, timestamp)
	if err != nil {
		return time.Now()
	}
	return at
}

// Remove deletes those of the resources that exist, and waits until they are gone. An interrupt does not stop it.
func (c *Client) Remove(ctx context.Context, resources []Resource) error {
	var errs []error
	for _, r := range resources {
		errs = append(errs, c.remove(ctx, r))
	}
	return errors.Join(errs...)
}

func (c *Client) remove(ctx context.Context, r Resource) error {
	if r.Kind == Network {
		return c.removeNetwork(ctx, r.Regions)
	}
	return unlessMissing(carryOut(ctx, "delete "+r.String(), func(ctx context.Context) (*compute.Operation, error) {
		if r.Kind == VM {
			return c.instances.Delete(ctx, &pb.DeleteInstanceRequest{Project: c.project, Zone: r.Zone, Instance: r.Name})
		}
		return c.disks.Delete(ctx, &pb.DeleteDiskRequest{Project: c.project, Zone: r.Zone, Disk: r.Name})
	}))
}
