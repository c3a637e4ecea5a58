package compute

import (
	"fmt"
	"net/http"
	"path"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/core/placement"
)

func (v *vm) machine() placement.Machine {
	machine, _ := placement.Builtin().Machine(path.Base(v.GetMachineType())) // The insert has checked it.
	return machine
}

func (v *vm) gpus() (count int) {
	for _, accelerator := range v.GetGuestAccelerators() {
		count += int(accelerator.GetAcceleratorCount())
	}
	return count
}

// quotaFailure counts a new VM's GPUs, with those of its model that are in use in its region, against any limit.
func (s *Service) quotaFailure(v *vm) *failure {
	limit, limited := s.Faults.GPULimit()
	if !limited || v.gpus() == 0 {
		return nil
	}
	region, model, wanted := placement.RegionOf(v.zone()), v.machine().GPU, v.gpus()
	for _, other := range s.vms {
		holdsGPUs := other.GetStatus() == running || other.GetStatus() == stopping
		if holdsGPUs && placement.RegionOf(other.zone()) == region && other.machine().GPU == model {
			wanted += other.gpus()
		}
	}
	if wanted <= limit {
		return nil
	}
	return newFailure(http.StatusForbidden, "QUOTA_EXCEEDED",
		fmt.Sprintf("Quota 'GPUS_PER_GPU_FAMILY' exceeded.  Limit: %d.0 in region %s.", limit, region),
		&pb.ErrorDetails{QuotaInfo: &pb.QuotaExceededInfo{
			MetricName: new("compute.googleapis.com/gpus_per_gpu_family"), LimitName: new("GPUS-PER-GPU-FAMILY-per-project-region"),
			Dimensions: map[string]string{"gpu_family": "NVIDIA_" + model, "region": region}, Limit: new(float64(limit)),
		}})
}
