package builder

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

const (
	addresses = "10.250.0.0/28"
	// tunnelAddresses are those from which Identity-Aware Proxy connects.
	tunnelAddresses = "35.235.240.0/20"
	description     = "Made by Mayfly for one image build. mayfly image clean removes it."
)

// ErrNetworkExists means that another build made the network, so that nothing of it is the caller's to remove.
var ErrNetworkExists = errors.New("the network " + Name + " exists already")

// CreateNetwork makes a network whose VMs reach the internet through NAT, and take SSH only through Google's tunnel.
// After any other error, an interrupt included, a part of it may stand.
func (c *Client) CreateNetwork(ctx context.Context, region string) error {
	network := new(fmt.Sprintf("projects/%s/global/networks/%s", c.project, Name))
	err := carryOut(ctx, "create the network", func(ctx context.Context) (*compute.Operation, error) {
		return c.networks.Insert(ctx, &pb.InsertNetworkRequest{Project: c.project, NetworkResource: &pb.Network{
			Name: new(Name), Description: new(description), AutoCreateSubnetworks: new(false),
		}})
	})
	if cloudapi.StatusOf(err) == http.StatusConflict {
		return ErrNetworkExists
	}
	then := func(doing string, start change) {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = carryOut(ctx, doing, start)
		}
	}
	// The subnetwork is first in and last out, as it is what tells a later run the router's region.
	then("create the subnetwork", func(ctx context.Context) (*compute.Operation, error) {
		subnetwork := &pb.Subnetwork{Name: new(Name), Network: network, IpCidrRange: new(addresses), PrivateIpGoogleAccess: new(true)}
		return c.subnetworks.Insert(ctx, &pb.InsertSubnetworkRequest{Project: c.project, Region: region, SubnetworkResource: subnetwork})
	})
	then("create the router", func(ctx context.Context) (*compute.Operation, error) {
		return c.routers.Insert(ctx, &pb.InsertRouterRequest{Project: c.project, Region: region, RouterResource: &pb.Router{
			Name: new(Name), Network: network, Nats: []*pb.RouterNat{{
				Name: new(Name), NatIpAllocateOption: new("AUTO_ONLY"),
				SourceSubnetworkIpRangesToNat: new("ALL_SUBNETWORKS_ALL_IP_RANGES"),
			}},
		}})
	})
	then("create the firewall rule", func(ctx context.Context) (*compute.Operation, error) {
		return c.firewalls.Insert(ctx, &pb.InsertFirewallRequest{Project: c.project, FirewallResource: &pb.Firewall{
			Name: new(Name), Network: network, SourceRanges: []string{tunnelAddresses},
			Allowed: []*pb.Allowed{{IPProtocol: new("tcp"), Ports: []string{"22"}}},
		}})
	})
	return err
}

// removeNetwork starts with the router, whose NAT is the one part that bills.
func (c *Client) removeNetwork(ctx context.Context, regions []string) (err error) {
	remove := func(what string, start change) {
		if err == nil {
			err = unlessMissing(carryOut(ctx, "delete the "+what, start))
		}
	}
	for _, region := range regions {
		remove("router", func(ctx context.Context) (*compute.Operation, error) {
			return c.routers.Delete(ctx, &pb.DeleteRouterRequest{Project: c.project, Region: region, Router: Name})
		})
		remove("subnetwork", func(ctx context.Context) (*compute.Operation, error) {
			return c.subnetworks.Delete(ctx, &pb.DeleteSubnetworkRequest{Project: c.project, Region: region, Subnetwork: Name})
		})
	}
	remove("firewall rule", func(ctx context.Context) (*compute.Operation, error) {
		return c.firewalls.Delete(ctx, &pb.DeleteFirewallRequest{Project: c.project, Firewall: Name})
	})
	remove("network", func(ctx context.Context) (*compute.Operation, error) {
		return c.networks.Delete(ctx, &pb.DeleteNetworkRequest{Project: c.project, Network: Name})
	})
	return err
}
