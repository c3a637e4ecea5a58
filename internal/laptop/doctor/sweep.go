package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

func (e *exam) sweep(ctx context.Context) Finding {
	control := e.google.storage.Bucket(e.deployment.ControlBucket)
	last, err := control.Stat(ctx, protocol.LastSweepName)
	detail := "no sweep has ever finished"
	if err == nil {
		age := max(time.Since(last.Updated), 0)
		if detail = fmt.Sprintf("the last sweep finished %s ago", age.Round(time.Second)); age <= e.SweepAge {
			return passed("%s", detail)
		}
	} else if !errors.Is(err, store.ErrNotFound) {
		return e.couldNotLook(err, "roles/storage.objectViewer")
	}
	if description, err := control.Stat(ctx, protocol.DeploymentName); err == nil && time.Since(description.Updated) <= e.SweepAge {
		return skipped(detail + ", but the deployment has only just been applied; try again in a minute")
	}
	return failed(detail+", so waiting jobs stand still and leaked VMs go unseen", e.reviveSweep())
}

func (e *exam) reviveSweep() string {
	if e.Site.IsLocal() {
		return "mayfly local fault clear && mayfly local up --sweep 5s"
	}
	return fmt.Sprintf("gcloud functions logs read %s --region %s --project %s --limit 20\nThen follow runbooks/sweep-stalled.md.",
		e.resourceName("sweep"), e.deployment.Regions[0], e.project)
}
