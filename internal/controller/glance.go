package controller

import (
	"context"
	"reflect"

	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/core/job"
)

// listedCompute answers for running VMs from a sweep's inventory, and takes any other for unknown.
type listedCompute struct {
	Compute
	running map[gce.Ref]job.VM
}

func (c *Controller) listed(inventory gce.Inventory) listedCompute {
	listed := listedCompute{Compute: c.Compute, running: map[gce.Ref]job.VM{}}
	for _, r := range inventory.Resources {
		if r.VM.State == job.VMRunning {
			listed.running[gce.Ref{Zone: r.Zone, Name: r.Name}] = r.VM
		}
	}
	return listed
}

func (l listedCompute) VM(_ context.Context, ref gce.Ref) (gce.Instance, error) {
	return gce.Instance{VM: l.running[ref]}, nil
}

// needsNothing reports whether a pass would leave a running job as it is, were its VM still as listed. That spares
// a read of each VM each minute, which counts against a quota of the whole project. The list is older than
// the record, so it may only excuse a pass: nothing is saved or done on its word.
func (v *visit) needsNothing(ctx context.Context, listed listedCompute) bool {
	if v.record.State != job.Running || v.record.IsArray() {
		return false
	}
	for _, l := range v.record.Launches {
		if _, running := listed.running[v.ref(&l)]; !l.Gone && (!running || l.Retired != "" || l.Preempted) {
			return false
		}
	}
	glance, controller := *v, *v.Controller
	glance.Controller, controller.Compute = &controller, listed
	decision := glance.decide(ctx)
	return reflect.DeepEqual(v.record, decision.Record) && len(decision.Actions) == 0 && len(decision.Alerts) == 0 && !decision.Unsettled
}
