package verify

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/quota"
)

const diskQuota = "SSD_TOTAL_GB"

// readQuotas returns those of the home region and those of all regions together, by their names.
func (v *Verification) readQuotas(ctx context.Context) (map[string]inspect.Room, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	global, globalErr := v.google.project.Spare(ctx, "")
	regional, regionalErr := v.google.project.Spare(ctx, v.homeRegion())
	rooms := map[string]inspect.Room{}
	for _, room := range append(global, regional...) {
		rooms[room.Metric] = room
	}
	return rooms, cmp.Or(globalErr, regionalErr)
}

func diskLimit(rooms map[string]inspect.Room) *int {
	if room, limited := rooms[diskQuota]; limited {
		return new(int(room.Limit))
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
func (v *Verification) shortQuotas(rooms map[string]inspect.Room) (obstacles Obstacles) {
	demand := func(q quota.Quota, needed int) {
		if room, limited := rooms[q.Name]; limited && room.Limit-room.Used < float64(needed) {
			obstacles = append(obstacles, Obstacle{
				What: fmt.Sprintf("quota: the jobs need %d of %s, whose limit is %.0f with %.0f in use", needed, q, room.Limit, room.Used),
				Fix:  q.Command(v.client.Deployment.Project, "create", quota.Limit(int(room.Used)+needed)),
			})
		}
	}
	cpus, diskGB := v.peak()
	demand(quota.Quota{Name: "CPUS", Region: v.homeRegion()}, cpus)
	demand(quota.Quota{Name: "CPUS_ALL_REGIONS"}, cpus)
	demand(quota.Quota{Name: diskQuota, Region: v.homeRegion()}, diskGB)
	return obstacles
}
