// Package probe makes the calls to Compute Engine with which "mayfly verify" examines and disturbs its own VMs.
// Errors are Google's own.
package probe

import (
	"context"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider"
)

// callTimeout replaces the client's own ten minutes.
const callTimeout = time.Minute

// Client reaches one project.
type Client struct {
	project   string
	instances *compute.InstancesClient
}

// NewClient connects to Compute.
func NewClient(ctx context.Context, access cloudapi.Access, project string) (*Client, error) {
	instances, err := compute.NewInstancesRESTClient(ctx, access.Options("")...)
	return &Client{project: project, instances: instances}, err
}

// VM is what Compute made of a request.
type VM struct {
	BootDiskGB int64
	// Reservations is the kind of reservation that the VM may take, such as NO_RESERVATION.
	Reservations     string
	HostErrorTimeout time.Duration
	// SkipsSSDRecovery means that Compute will spend no time on the local SSDs of a host that has failed.
	SkipsSSDRecovery bool
	// EndsAt is when Compute says that the run limit will strike.
	StartedAt, EndsAt time.Time
}

// VM reads one.
func (c *Client) VM(ctx context.Context, ref provider.Ref) (VM, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := c.instances.Get(ctx, &computepb.GetInstanceRequest{Project: c.project, Zone: ref.Zone, Instance: ref.Name})
	vm := VM{
		Reservations:     found.GetReservationAffinity().GetConsumeReservationType(),
		HostErrorTimeout: time.Duration(found.GetScheduling().GetHostErrorTimeoutSeconds()) * time.Second,
	}
	if recovery := found.GetScheduling().GetLocalSsdRecoveryTimeout(); recovery != nil {
		vm.SkipsSSDRecovery = recovery.GetSeconds() == 0
	}
	// A time that Compute leaves out stays zero.
	vm.StartedAt, _ = time.Parse(time.RFC3339, found.GetLastStartTimestamp())
	vm.EndsAt, _ = time.Parse(time.RFC3339, found.GetResourceStatus().GetScheduling().GetTerminationTimestamp())
	for _, disk := range found.GetDisks() {
		if disk.GetBoot() {
			vm.BootDiskGB = disk.GetDiskSizeGb()
		}
	}
	return vm, err
}

// Preempt has Compute take a Spot VM back, by simulating the maintenance of its host.
func (c *Client) Preempt(ctx context.Context, ref provider.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.instances.SimulateMaintenanceEvent(ctx, &computepb.SimulateMaintenanceEventInstanceRequest{
		Project: c.project, Zone: ref.Zone, Instance: ref.Name,
	})
	return err
}

// Delete starts to delete a VM, and returns the name of the operation.
func (c *Client) Delete(ctx context.Context, ref provider.Ref, requestID string) (operation string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	op, err := c.instances.Delete(ctx, &computepb.DeleteInstanceRequest{
		Project: c.project, Zone: ref.Zone, Instance: ref.Name, RequestId: &requestID,
	})
	if err != nil {
		return "", err
	}
	return op.Name(), nil
}
