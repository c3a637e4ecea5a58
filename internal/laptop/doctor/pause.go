package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

func (e *exam) pause(ctx context.Context) Finding {
	resume := "mayfly resume"
	if e.Site.IsLocal() && e.Site.Name == "local" {
		resume += " --local"
	}
	controls, _, err := store.ReadJSON[protocol.Controls](ctx, e.google.storage.Bucket(e.deployment.ControlBucket), protocol.ControlsName)
	switch {
	case store.IsDamaged(err):
		return failed(fmt.Sprintf("no new job starts, as %v", err), resume)
	case errors.Is(err, store.ErrTooNew):
		return failed(fmt.Sprintf("functions of this release start no new job, as %v", err), "Use the newer release, and deploy with it.")
	case store.Ignore(err, store.ErrNotFound) != nil:
		return e.couldNotLook(err, "roles/storage.objectViewer")
	case controls.Paused:
		return failed(fmt.Sprintf("an operator paused the deployment at %s, so no new job starts", controls.Switched.PublishedAt.Format(time.RFC3339)), resume)
	default:
		return passed("the deployment is not paused")
	}
}
