package agent

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// watchMaintenance has the job save and move before its host is stopped. It first runs on for a part of the warning, as it
// may finish, and the warning may be withdrawn.
func (a *agent) watchMaintenance(ctx context.Context) {
	// A warning that is there at the first look may be about to run out.
	var leeway time.Duration
	var leave *time.Timer
	changed := func(due bool) {
		wasDue := a.maintenanceDue.Swap(due)
		switch {
		case due && !wasDue:
			a.Log.Info("warning of host maintenance", "leaving_in", leeway)
			leave = time.AfterFunc(leeway, func() { a.interrupt(leavingForMaintenance()) })
		case wasDue && !due:
			leave.Stop()
		}
		leeway = time.Duration(a.assignment.MaintenanceLeeway)
	}
	a.keepWatching(ctx, "maintenance", func() error { return a.Orders.WatchMaintenance(ctx, changed) })
}

func leavingForMaintenance() *ending.Ending {
	return ending.New(protocol.EndMoved, "stopped to go on elsewhere, as its host is due for maintenance")
}

// shutdownEnding explains a shutdown that no notice has announced.
func (a *agent) shutdownEnding() *ending.Ending {
	if a.maintenanceDue.Load() {
		return leavingForMaintenance()
	}
	return ending.Broken("the VM was shut down")
}
