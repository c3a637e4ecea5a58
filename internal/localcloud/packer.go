package localcloud

import (
	"cmp"
	"context"
	"fmt"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/placement"
)

// PlayPacker stands in for Packer, which needs Google Cloud. It creates a VM as Packer does, with a disk that outlives it,
// and then an image, which here is only a name. Like a Packer that is killed, it leaves the VM and the disk behind.
func PlayPacker(ctx context.Context, access cloudapi.Access, zone, subnetwork, vm string) error {
	instances, instancesErr := compute.NewInstancesRESTClient(ctx, access.Options("")...)
	images, imagesErr := compute.NewImagesRESTClient(ctx, access.Options("")...)
	if err := cmp.Or(instancesErr, imagesErr); err != nil {
		return err
	}
	created, err := instances.Insert(ctx, &pb.InsertInstanceRequest{Project: project, Zone: zone, InstanceResource: &pb.Instance{
		Name: &vm, MachineType: new("zones/" + zone + "/machineTypes/e2-standard-2"),
		Disks: []*pb.AttachedDisk{{
			Boot: new(true), AutoDelete: new(false),
			InitializeParams: &pb.AttachedDiskInitializeParams{DiskSizeGb: new(int64(bootDiskGB))},
		}},
		NetworkInterfaces: []*pb.NetworkInterface{{
			Subnetwork: new(fmt.Sprintf("projects/%s/regions/%s/subnetworks/%s", project, placement.RegionOf(zone), subnetwork)),
		}},
	}})
	if err != nil {
		return err
	}
	if err := created.Wait(ctx); err != nil {
		return err
	}
	_, err = images.Insert(ctx, &pb.InsertImageRequest{Project: project, ImageResource: &pb.Image{
		Name: new(fmt.Sprintf("mayfly-%d", time.Now().UnixMilli())), Family: new("mayfly"),
	}})
	return err
}
