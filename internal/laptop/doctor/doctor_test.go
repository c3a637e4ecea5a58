package doctor

import (
	"math"
	"os"
	"regexp"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	manager "google.golang.org/api/cloudresourcemanager/v1"
	quotas "google.golang.org/api/serviceusage/v1beta1"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/core/placement"
)

func TestListPolicies(t *testing.T) {
	for _, c := range []struct {
		allowed, denied []string
		value           string
		want            Result
	}{
		{nil, nil, "internal", Pass},
		{[]string{"is:internal"}, nil, "internal", Pass},
		{[]string{"all"}, nil, "internal", Fail},
		{[]string{"in:us-locations"}, nil, "us-east4", Pass},
		{[]string{"in:us-east1-locations", "in:europe-locations"}, nil, "us-east4", Fail},
		{[]string{"in:europe-west1-locations"}, nil, "europe-west10", Fail},
		{[]string{"in:eu-locations"}, nil, "europe-west4", Skipped},
		{nil, []string{"in:us-east4-locations"}, "us-east4", Fail},
		{[]string{"under:projects/p"}, nil, "projects/p", Pass},
		{nil, []string{"under:folders/1"}, "projects/p", Skipped},
	} {
		assert.Equal(t, c.want, allows(&manager.ListPolicy{AllowedValues: c.allowed, DeniedValues: c.denied}, c.value), "%+v", c)
	}
}

func TestSpotUsesStandardQuotaOnlyWithoutItsOwn(t *testing.T) {
	for _, c := range []struct {
		capacity              placement.Capacity
		preemptible, standard float64
		want                  Result
	}{
		{placement.Spot, 2, 0, Pass}, {placement.Spot, 0, 2, Pass}, {placement.Spot, 1, 8, Fail},
		{placement.Spot, 0, 1, Fail}, {placement.OnDemand, 8, 0, Fail}, {placement.OnDemand, 0, -1, Pass},
	} {
		region := inspect.Region{Quotas: inspect.Quotas{"PREEMPTIBLE_NVIDIA_L4_GPUS": c.preemptible, "NVIDIA_L4_GPUS": c.standard}}
		finding := limits{exam: &exam{Subject: Subject{Need: placement.Need{GPUs: []placement.GPUs{{Model: "L4", Count: 2}}}}}}.judgeOffer(placement.Choice{Offer: placement.Offer{Machine: "g2-standard-24", GPUs: 2, Capacity: c.capacity}}, region)
		assert.Equal(t, c.want, finding.Result, "%+v", c)
	}
}

func TestTheMostSpecificBucketCounts(t *testing.T) {
	buckets := []*quotas.QuotaBucket{{EffectiveLimit: -1}, {EffectiveLimit: 8, Dimensions: map[string]string{"region": "us-east4"}}}
	assert.InDelta(t, 8, effective(buckets, map[string]string{"region": "us-east4"}), 0)
	assert.True(t, math.IsInf(effective(buckets, map[string]string{"region": "us-west1"}), 1))
}

func TestMetricsAreComputes(t *testing.T) {
	for _, machine := range placement.Builtin().Machines {
		preemptible, standard := metricsOf(machine)
		// Compute's definition has no name for these.
		if machine.GPUs == 0 || standard.family == "NVIDIA_H100_MEGA" || machine.BootDisk != "" {
			continue
		}
		assert.Contains(t, computepb.Quota_Metric_value, preemptible.name)
		if standard.family == "" {
			assert.Contains(t, computepb.Quota_Metric_value, standard.name)
		}
	}
}

func TestAPIsAreTheModules(t *testing.T) {
	text, err := os.ReadFile("../../../terraform/apis.tf")
	require.NoError(t, err)
	list := regexp.MustCompile(`(?s)toset\(\[(.*?)\]\)`).FindSubmatch(text)
	require.NotNil(t, list)
	assert.ElementsMatch(t, moduleAPIs, qualified(regexp.MustCompile(`[a-z]+`).FindAllString(string(list[1]), -1)...))
}
