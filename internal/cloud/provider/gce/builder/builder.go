// Package builder makes the network on which the VM image is built, and finds and removes what a build leaves behind.
package builder

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

// Name is that of the network and of each of its parts. The name of a build's VM and disk starts with it.
// It does not start with "mayfly-", so that it can be no deployment's.
const Name = "build-mayfly-image"

// stepLimit bounds one change, with its operation and its retries.
const stepLimit = 10 * time.Minute

// Client works in one project.
type Client struct {
	project     string
	projects    *compute.ProjectsClient
	networks    *compute.NetworksClient
	subnetworks *compute.SubnetworksClient
	firewalls   *compute.FirewallsClient
	routers     *compute.RoutersClient
	instances   *compute.InstancesClient
	disks       *compute.DisksClient
}

// NewClient connects to Compute.
func NewClient(ctx context.Context, access cloudapi.Access, project string) (*Client, error) {
	access, err := access.ForProject(ctx, project)
	if err != nil {
		return nil, err
	}
	c, opts := &Client{project: project}, access.Options("")
	var errs [7]error
	c.projects, errs[0] = compute.NewProjectsRESTClient(ctx, opts...)
	c.networks, errs[1] = compute.NewNetworksRESTClient(ctx, opts...)
	c.subnetworks, errs[2] = compute.NewSubnetworksRESTClient(ctx, opts...)
	c.firewalls, errs[3] = compute.NewFirewallsRESTClient(ctx, opts...)
	c.routers, errs[4] = compute.NewRoutersRESTClient(ctx, opts...)
	c.instances, errs[5] = compute.NewInstancesRESTClient(ctx, opts...)
	c.disks, errs[6] = compute.NewDisksRESTClient(ctx, opts...)
	return c, cmp.Or(errs[:]...)
}

// HasSubnetwork reports whether a region has one of that name.
func (c *Client) HasSubnetwork(ctx context.Context, region, name string) (bool, error) {
	_, err := c.subnetworks.Get(ctx, &pb.GetSubnetworkRequest{Project: c.project, Region: region, Subnetwork: name})
	return err == nil, unlessMissing(err)
}

// UsesOSLogin reports whether the project's VMs ignore the SSH keys in their metadata.
func (c *Client) UsesOSLogin(ctx context.Context) (bool, error) {
	project, err := c.projects.Get(ctx, &pb.GetProjectRequest{Project: c.project})
	for _, item := range project.GetCommonInstanceMetadata().GetItems() {
		if item.GetKey() == "enable-oslogin" {
			return strings.EqualFold(item.GetValue(), "true"), nil
		}
	}
	return false, err
}

func unlessMissing(err error) error {
	if cloudapi.IsNotFound(err) {
		return nil
	}
	return err
}

type change func(context.Context) (*compute.Operation, error)

// carryOut makes a change and waits for it. An interrupt does not end the wait: a resource cannot be deleted until
// it has been made. A refusal that passes, as when another operation has yet to let go of the resource, is waited out.
func carryOut(ctx context.Context, doing string, start change) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepLimit)
	defer cancel()
	pauses := gax.Backoff{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
	for {
		op, err := start(ctx)
		for err == nil && !op.Done() {
			err = cmp.Or(gax.Sleep(ctx, pauses.Pause()), op.Poll(ctx))
		}
		if err == nil {
			return nil
		}
		if !isBusy(err) || gax.Sleep(ctx, pauses.Pause()) != nil {
			return refusal{doing, err}
		}
	}
}

func isBusy(err error) bool { return strings.Contains(err.Error(), "is not ready") }

// refusal prints without the page of JSON that Google's errors have.
type refusal struct {
	doing string
	cause error
}

func (r refusal) Error() string { return fmt.Sprintf("%s: %s", r.doing, cloudapi.MessageOf(r.cause)) }
func (r refusal) Unwrap() error { return r.cause }
