package doctor

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"

	quotas "google.golang.org/api/serviceusage/v1beta1"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/core/placement"
)

// metric is one of Compute's regional GPU quotas.
type metric struct {
	name string
	// family is set for the quota that newer GPUs share.
	family string
}

func (m metric) String() string { return strings.TrimSpace(m.name + " " + m.family) }

// metricsOf names a machine's quotas. For nvidia-tesla-t4 they are PREEMPTIBLE_NVIDIA_T4_GPUS and NVIDIA_T4_GPUS.
func metricsOf(machine placement.Machine) (preemptible, standard metric) {
	model := strings.ToUpper(strings.NewReplacer("-tesla", "", "-", "_").Replace(machine.Accelerator))
	standard = metric{name: model + "_GPUS"}
	if machine.GPU == "H100" {
		model = strings.TrimSuffix(model, "_80GB")
		standard = metric{"GPUS_PER_GPU_FAMILY", model}
	}
	return metric{name: "PREEMPTIBLE_" + model + "_GPUS"}, standard
}

// limits reads quotas from Compute and, for those that regions.get leaves out, from Service Usage.
type limits struct {
	*exam
	catalog func() ([]*quotas.ConsumerQuotaMetric, error)
}

func (e *exam) limits(ctx context.Context) limits {
	// Listed, as the client would escape the %2F in one metric's name a second time.
	list := func() (all []*quotas.ConsumerQuotaMetric, _ error) {
		call := e.google.quotas.Services.ConsumerQuotaMetrics.List("projects/" + e.project + "/services/compute.googleapis.com").View("BASIC").PageSize(500)
		err := call.Pages(ctx, func(page *quotas.ListConsumerQuotaMetricsResponse) error {
			all = append(all, page.Metrics...)
			return nil
		})
		return all, err
	}
	return limits{e, sync.OnceValues(list)}
}

// of returns a limit, which is zero for a metric that the project does not have.
func (l limits) of(m metric, region inspect.Region) (float64, error) {
	if limit, ok := limitIn(region.Quotas, m.name); ok && m.family == "" {
		return limit, nil
	}
	catalog, err := l.catalog()
	for _, listed := range catalog {
		if listed.Metric != "compute.googleapis.com/"+strings.ToLower(m.name) {
			continue
		}
		for _, limit := range listed.ConsumerQuotaLimits {
			if strings.Contains(limit.Unit, "{region}") {
				return effective(limit.QuotaBuckets, map[string]string{"region": region.Name, "gpu_family": m.family}), err
			}
		}
	}
	return 0, err
}

// effective takes the last bucket that applies, as they come from the least specific to the most.
func effective(buckets []*quotas.QuotaBucket, dimensions map[string]string) (limit float64) {
	for _, bucket := range buckets {
		applies := true
		for name, value := range bucket.Dimensions {
			applies = applies && dimensions[name] == value
		}
		if applies {
			limit = unbounded(float64(bucket.EffectiveLimit))
		}
	}
	return limit
}

func limitIn(listed inspect.Quotas, name string) (float64, bool) {
	limit, found := listed[name]
	return unbounded(limit), found
}

// unbounded reads Google's -1.
func unbounded(limit float64) float64 {
	if limit < 0 {
		return math.Inf(1)
	}
	return limit
}

func showLimit(limit float64) string {
	if math.IsInf(limit, 1) {
		return "unlimited"
	}
	return fmt.Sprintf("%.0f", limit)
}
