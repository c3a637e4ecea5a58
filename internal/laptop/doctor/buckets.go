package doctor

import (
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/ownership"
)

func (e *exam) buckets(ctx context.Context) Finding {
	if e.Profile != nil {
		return e.profilesBuckets()
	}
	err := e.Site.CheckBuckets(ctx)
	switch taken, isTaken := errors.AsType[deploy.BucketError](err); {
	case isTaken:
		return failed(taken.Cause.Error(), taken.Fix)
	case err != nil:
		return e.couldNotLook(err, "roles/storage.admin")
	default:
		return passed("each bucket is the project's, or its name is free")
	}
}

// profilesBuckets goes by the reading of the deployment, which has checked them.
func (e *exam) profilesBuckets() Finding {
	switch {
	case errors.Is(e.deploymentErr, ownership.ErrForeign):
		return failed(e.deploymentErr.Error(), "Delete the profile. If the deployment still stands, follow runbooks/stop-all-spend.md.")
	case e.deploymentErr != nil:
		return skipped("the deployment cannot be read")
	default:
		return passed("the deployment's buckets are the project's")
	}
}
