// Package gce is the provider for Compute Engine. Google's error types end here.
package gce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// callTimeout replaces the client's own ten minutes, which is longer than a function lives.
const callTimeout = 30 * time.Second

// Client reaches the VMs and disks of one deployment.
type Client struct {
	deployment protocol.Deployment
	instances  *compute.InstancesClient
	disks      *compute.DisksClient
	operations *compute.ZoneOperationsClient
	templates  *compute.InstanceTemplatesClient
	advice     *compute.AdviceClient
	// properties caches templates by name. They are immutable, and a changed one gets a new name.
	properties sync.Map
}

// NewClient connects to Compute.
func NewClient(ctx context.Context, access cloudapi.Access, deployment protocol.Deployment) (*Client, error) {
	c := &Client{deployment: deployment}
	opts := access.Options("")
	var errs [5]error
	c.instances, errs[0] = compute.NewInstancesRESTClient(ctx, opts...)
	c.disks, errs[1] = compute.NewDisksRESTClient(ctx, opts...)
	c.operations, errs[2] = compute.NewZoneOperationsRESTClient(ctx, opts...)
	c.templates, errs[3] = compute.NewInstanceTemplatesRESTClient(ctx, opts...)
	c.advice, errs[4] = compute.NewAdviceRESTClient(ctx, opts...)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("connect to Compute: %w", err)
	}
	return c, nil
}

var _ provider.Provider = (*Client)(nil)

// Observe implements provider.Provider. The handle is the name of the insert's operation.
func (c *Client) Observe(ctx context.Context, ref provider.Ref, handle string) (creation job.Creation, machine provider.Machine, err error) {
	var creationErr error
	if handle != "" {
		creation, creationErr = c.insertOperation(ctx, ref.Zone, handle)
	}
	machine, err = c.instance(ctx, ref)
	return creation, machine, errors.Join(creationErr, err)
}

func (c *Client) instance(ctx context.Context, ref provider.Ref) (provider.Machine, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := c.instances.Get(ctx, &computepb.GetInstanceRequest{Project: c.deployment.Project, Zone: ref.Zone, Instance: ref.Name})
	switch {
	case httpStatus(err) == http.StatusNotFound:
		return provider.Machine{VM: job.VM{State: job.VMAbsent}}, nil
	case err != nil:
		return provider.Machine{}, fmt.Errorf("read VM %s: %w", ref.Name, err)
	case found.GetLabels()[protocol.DeploymentLabel] != c.deployment.Name:
		return provider.Machine{VM: job.VM{Foreign: true}},
			fmt.Errorf("VM %s lacks the label %s=%s, so it is left alone", ref.Name, protocol.DeploymentLabel, c.deployment.Name)
	}
	return provider.Machine{VM: c.vmOf(found, assignmentIn(found.GetMetadata())), Revision: found.GetMetadata()}, nil
}

func (c *Client) vmOf(instance *computepb.Instance, assignment protocol.Assignment) job.VM {
	return job.VM{
		State:     stateOf(instance.GetStatus()),
		Repairing: instance.GetStatus() == "REPAIRING",
		StartedAt: parseTime(instance.GetLastStartTimestamp()),
		StoppedAt: parseTime(instance.GetLastStopTimestamp()),
		Sequence:  assignment.Sequence,
		Owner:     c.ownerOf(instance.GetName(), assignment.JobID),
	}
}

// ownerOf goes by the assignment. A disk has none, and a VM may have lost its own, and so stays with the job that it was
// made for. A copy that a user makes has the labels and the assignment too, and only its name tells that it is not ours.
func (c *Client) ownerOf(name, assignedTo string) protocol.Key {
	made, ours := protocol.ParseVMName(name)
	switch {
	case !ours || made.Deployment != c.deployment.Name:
		return ""
	case assignedTo == "":
		return made.Key
	default:
		return protocol.KeyOf(assignedTo)
	}
}

// stateOf takes TERMINATED for what it is: stopped, with its disks still there.
func stateOf(status string) job.VMState {
	switch status {
	case "PENDING":
		return job.VMQueued
	case "PROVISIONING", "STAGING":
		return job.VMStarting
	case "RUNNING", "REPAIRING", "SUSPENDED":
		// The last two could go on running the command, and can be deleted.
		return job.VMRunning
	case "PENDING_STOP", "STOPPING", "DEPROVISIONING", "SUSPENDING":
		return job.VMStopping
	case "STOPPED", "TERMINATED":
		return job.VMStopped
	default:
		return job.VMUnknown
	}
}

// Assign implements provider.Provider. The assignment is a key of the VM's metadata, which the agent long-polls.
func (c *Client) Assign(ctx context.Context, ref provider.Ref, seen provider.Machine, assignment protocol.Assignment) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	read, observed := seen.Revision.(*computepb.Metadata)
	if !observed {
		return fmt.Errorf("assign to %s: it has not been observed", ref.Name)
	}
	metadata, err := withAssignment(metadataMap(read), assignment)
	if err != nil {
		return err
	}
	metadata.Fingerprint = new(read.GetFingerprint())
	op, err := c.instances.SetMetadata(ctx, &computepb.SetMetadataInstanceRequest{
		Project: c.deployment.Project, Zone: ref.Zone, Instance: ref.Name, MetadataResource: metadata,
	})
	return accepted("assign to", ref, op, err)
}

// Release implements provider.Provider. It sends no request ID: Compute would answer every retry with the first failure.
func (c *Client) Release(ctx context.Context, ref provider.Ref, kind provider.ResourceKind) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if kind == provider.KindDisk {
		op, err := c.disks.Delete(ctx, &computepb.DeleteDiskRequest{Project: c.deployment.Project, Zone: ref.Zone, Disk: ref.Name})
		return accepted("delete disk", ref, op, err)
	}
	op, err := c.instances.Delete(ctx, &computepb.DeleteInstanceRequest{Project: c.deployment.Project, Zone: ref.Zone, Instance: ref.Name})
	return accepted("delete VM", ref, op, err)
}

// disk reports whether a disk of ours exists.
func (c *Client) disk(ctx context.Context, ref provider.Ref) (job.Presence, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := c.disks.Get(ctx, &computepb.GetDiskRequest{Project: c.deployment.Project, Zone: ref.Zone, Disk: ref.Name})
	switch {
	case err == nil && found.GetLabels()[protocol.DeploymentLabel] == c.deployment.Name:
		return job.Present, nil
	case err == nil, httpStatus(err) == http.StatusNotFound:
		return job.Absent, nil
	default:
		return job.PresenceUnknown, fmt.Errorf("read disk %s: %w", ref.Name, err)
	}
}

// accepted checks that an operation has begun. A resource that is gone needs no more changing.
func accepted(verb string, ref provider.Ref, op *compute.Operation, err error) error {
	switch {
	case httpStatus(err) == http.StatusNotFound:
		return nil
	case err != nil:
		return fmt.Errorf("%s %s: %w", verb, ref.Name, err)
	case failed(op.Proto()):
		return fmt.Errorf("%s %s: %s", verb, ref.Name, failureText(op.Proto()))
	default:
		return nil
	}
}

func metadataMap(metadata *computepb.Metadata) map[string]string {
	values := map[string]string{}
	for _, item := range metadata.GetItems() {
		values[item.GetKey()] = item.GetValue()
	}
	return values
}

// withAssignment repeats every other key, because Compute replaces the list as a whole.
func withAssignment(others map[string]string, assignment protocol.Assignment) (*computepb.Metadata, error) {
	encoded, err := encodeOver([]byte(others[protocol.AssignmentKey]), assignment)
	if err != nil {
		return nil, fmt.Errorf("encode the assignment: %w", err)
	}
	values := merged(others, map[string]string{protocol.AssignmentKey: string(encoded)})
	metadata := &computepb.Metadata{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		metadata.Items = append(metadata.Items, &computepb.Items{Key: new(key), Value: new(values[key])})
	}
	return metadata, nil
}

// encodeOver refuses to replace the assignment of a later release.
func encodeOver(stored []byte, assignment protocol.Assignment) ([]byte, error) {
	if _, err := protocol.Decode[protocol.Assignment](stored); errors.Is(err, protocol.ErrTooNew) {
		return nil, fmt.Errorf("the VM's present one is left alone: %w", err)
	}
	return protocol.Encode(assignment)
}

// assignmentIn returns the zero assignment if there is none to read, which any real one supersedes.
func assignmentIn(metadata *computepb.Metadata) protocol.Assignment {
	var assignment protocol.Assignment
	if json.Unmarshal([]byte(metadataMap(metadata)[protocol.AssignmentKey]), &assignment) != nil {
		return protocol.Assignment{}
	}
	return assignment
}

func merged(base, overrides map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}

// parseTime returns the zero time for a timestamp that Compute left out.
func parseTime(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}
	}
	return t.UTC()
}
