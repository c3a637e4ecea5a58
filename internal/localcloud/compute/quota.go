package compute

import (
	"fmt"
	"net/http"
	"path"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/localcloud/fault"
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

// mayUsePreemptibleQuota also holds for a standard VM that is sure to be deleted within a week, and can take no reservation.
func (v *vm) mayUsePreemptibleQuota() bool {
	scheduling := v.GetScheduling()
	shortLived := scheduling.GetMaxRunDuration() != nil && durationOf(scheduling.GetMaxRunDuration()) <= week && deletesOnTermination(v)
	return isSpot(scheduling) || (shortLived && v.GetReservationAffinity().GetConsumeReservationType() == "NO_RESERVATION")
}

// diskQuotaFailure counts the disks of a new VM's region, its own among them, against any limit.
func (s *Service) diskQuotaFailure(v *vm) *failure {
	limit, limited := s.Faults.Count(fault.DiskQuota)
	region, quota, used := placement.RegionOf(v.zone()), diskQuotaOf(s.disks[v.GetDisks()[0].GetSource()]), 0
	for _, disk := range s.disks {
		if placement.RegionOf(path.Base(disk.GetZone())) == region && diskQuotaOf(disk) == quota {
			used += int(disk.GetSizeGb())
		}
	}
	if !limited || used <= limit {
		return nil
	}
	return newFailure(http.StatusForbidden, "QUOTA_EXCEEDED", fmt.Sprintf("Quota '%s' exceeded.  Limit: %d.0 in region %s.", quota, limit, region))
}

func diskQuotaOf(disk *pb.Disk) string {
	if path.Base(disk.GetType()) == "hyperdisk-balanced" {
		return "HDB_TOTAL_GB"
	}
	return "SSD_TOTAL_GB"
}

// gpuQuotaFailure counts a new VM's GPUs, with those of its model that are in use in its region, against any limit.
func (s *Service) gpuQuotaFailure(v *vm) *failure {
	limit, limited := s.Faults.GPULimit()
	if s.Faults.Has(fault.SpotQuotaOnly) && !v.mayUsePreemptibleQuota() && reservationOf(v.Instance) == "" {
		limit, limited = 0, true
	}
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
