package verify

import (
	"fmt"
	"strings"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/probe"
	"mayfly.dev/mayfly/internal/core/placement"
)

const diskQuota = "SSD_TOTAL_GB"

func diskLimit(quotas map[string]probe.Quota) *int {
	if quota, found := quotas[diskQuota]; found && quota.Limit >= 0 {
		return new(int(quota.Limit))
	}
	return nil
}

// peak is the most that the jobs hold at once. It leaves out the CPUs of a VM with a GPU, most of which need no quota.
func (v *Verification) peak() (cpus, diskGB int) {
	for _, track := range v.tracks {
		var mostCPUs, mostGB int
		for _, s := range track {
			if s.skipped != "" {
				continue
			}
			mostGB = max(mostGB, s.vms*(placement.SystemDiskGB+int(s.job.Disk)))
			if machine, _ := v.market.Catalog.Machine(v.market.Offers(s.job.Need())[0].Machine); machine.GPU == placement.NoGPU {
				mostCPUs = max(mostCPUs, s.vms*machine.CPUs)
			}
		}
		cpus, diskGB = cpus+mostCPUs, diskGB+mostGB
	}
	return cpus, diskGB
}

// shortQuotas are those in which the project has too little left. Doctor sees to the GPU's.
func (v *Verification) shortQuotas(quotas map[string]probe.Quota) (obstacles Obstacles) {
	cpus, diskGB := v.peak()
	for _, need := range []struct {
		metric string
		amount int
	}{{"CPUS", cpus}, {"CPUS_ALL_REGIONS", cpus}, {diskQuota, diskGB}} {
		quota, found := quotas[need.metric]
		if !found || quota.Limit < 0 || quota.Limit-quota.Used >= float64(need.amount) {
			continue
		}
		id := strings.ReplaceAll(need.metric, "_", "-") + "-per-project"
		if !strings.HasSuffix(need.metric, "_ALL_REGIONS") {
			id += "-region --dimensions region=" + v.homeRegion()
		}
		obstacles = append(obstacles, Obstacle{
			What: fmt.Sprintf("quota: the jobs need %d of %s, whose limit is %.0f with %.0f in use", need.amount, need.metric, quota.Limit, quota.Used),
			Fix: fmt.Sprintf("gcloud quotas preferences create --project %s --service compute.googleapis.com --quota-id %s "+
				"--preferred-value %.0f --email YOUR_EMAIL --justification 'Batch jobs'", v.client.Deployment.Project, id, quota.Used+float64(need.amount)),
		})
	}
	return obstacles
}
