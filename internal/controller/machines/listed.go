package machines

import (
	"context"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
)

// Listed is a provider that answers for running VMs from a sweep's inventory, and takes any other for unknown.
// The list is older than any record that is read after it, so nothing may be saved or done on its word.
type Listed struct {
	provider.Provider
	running map[provider.Ref]job.VM
}

// NewListed wraps the provider that has made an inventory.
func NewListed(p provider.Provider, inventory provider.Inventory) Listed {
	listed := Listed{Provider: p, running: map[provider.Ref]job.VM{}}
	for _, r := range inventory.Resources {
		if r.VM.State == job.VMRunning && !r.VM.Repairing {
			listed.running[r.Ref()] = r.VM
		}
	}
	return listed
}

// Observe implements provider.Provider.
func (l Listed) Observe(_ context.Context, ref provider.Ref, _ string) (job.Creation, provider.Machine, error) {
	return job.Creation{}, provider.Machine{VM: l.running[ref]}, nil
}

// Covers reports whether every VM that a job still has is wanted, and listed as running.
func (l Listed) Covers(deployment string, record *job.Record) bool {
	return !slices.ContainsFunc(record.Launches, func(launch job.Launch) bool {
		_, running := l.running[Ref(deployment, &launch)]
		return !launch.Gone && (!running || launch.Retired != "" || launch.Preempted)
	})
}
