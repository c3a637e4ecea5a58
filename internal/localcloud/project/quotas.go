package project

import (
	"net/http"

	"cloud.google.com/go/compute/apiv1/computepb"
	serviceusage "google.golang.org/api/serviceusage/v1beta1"

	"mayfly.dev/mayfly/internal/localcloud/fault"
)

// ampleGPUs is only reported. No VM is counted against it.
const ampleGPUs = 64

func (s *Service) gpus() int64 {
	if limit, limited := s.Faults.GPULimit(); limited {
		return int64(limit)
	}
	return ampleGPUs
}

func quota(metric string, limit int64) *computepb.Quota {
	return &computepb.Quota{Metric: &metric, Limit: new(float64(limit)), Usage: new(0.0)}
}

func (s *Service) globalQuotas(*http.Request) (any, error) {
	limit := int64(ampleGPUs)
	if s.Faults.Has(fault.ZeroGlobalQuota) {
		limit = 0
	}
	return &computepb.Project{Name: &s.ID, Quotas: []*computepb.Quota{quota("GPUS_ALL_REGIONS", limit)}}, nil
}

// regionalQuotas leaves out the H100s, as Compute does their standard quota.
func (s *Service) regionalQuotas(r *http.Request) (any, error) {
	region := &computepb.Region{Name: new(r.PathValue("region")), Status: new("UP")}
	for _, model := range []string{"A100", "A100_80GB", "L4", "T4"} {
		metric := "NVIDIA_" + model + "_GPUS"
		region.Quotas = append(region.Quotas, quota(metric, s.gpus()), quota("PREEMPTIBLE_"+metric, s.gpus()))
	}
	return region, nil
}

func (s *Service) familyQuotas(*http.Request) (any, error) {
	buckets := []*serviceusage.QuotaBucket{{}}
	for _, family := range []string{"NVIDIA_H100", "NVIDIA_H100_MEGA"} {
		buckets = append(buckets, &serviceusage.QuotaBucket{EffectiveLimit: s.gpus(), Dimensions: map[string]string{"gpu_family": family}})
	}
	return &serviceusage.ListConsumerQuotaMetricsResponse{Metrics: []*serviceusage.ConsumerQuotaMetric{{
		Metric:              "compute.googleapis.com/gpus_per_gpu_family",
		ConsumerQuotaLimits: []*serviceusage.ConsumerQuotaLimit{{Unit: "1/{project}/{region}/{gpu_family}", QuotaBuckets: buckets}},
	}}}, nil
}
