package deploy

import (
	"context"
	"errors"
	"fmt"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/ownership"
)

// bucketRoles tell a deployment's two buckets apart.
var bucketRoles = []string{"control", "data"}

// StateBucket holds the Terraform state and the settings of each of a project's deployments.
func (s *Site) StateBucket() string { return s.Project + "-mayfly-state" }

func (s *Site) bucket(role string) *store.Bucket {
	return s.storage.Bucket(protocol.BucketName(s.Project, s.Name, role))
}

// BucketError is a bucket that has the name which a deployment needs, but is not known to be the project's.
type BucketError struct {
	Cause error
	Fix   string
}

func (e BucketError) Error() string { return e.Cause.Error() + "\n" + e.Fix }
func (e BucketError) Unwrap() error { return e.Cause }

// hasBucket reports whether the project has a bucket. If someone else may have it, the error is a BucketError.
func (s *Site) hasBucket(ctx context.Context, name string) (bool, error) {
	wayOut := "choose another --name, from which the bucket's is made."
	if name == s.StateBucket() {
		wayOut = "deploy to another project, as the bucket's name is made from the project's ID."
	}
	switch err := s.owner.Check(ctx, name); {
	case errors.Is(err, ownership.ErrForeign):
		return false, BucketError{err, "Someone else has taken the name, so " + wayOut}
	case errors.Is(err, ownership.ErrUnproven):
		return false, BucketError{err, fmt.Sprintf("You need roles/storage.admin and roles/browser on the project. "+
			"If \"gcloud storage buckets list --project %s\" lacks the bucket, %s", s.Project, wayOut)}
	case errors.Is(err, context.DeadlineExceeded):
		return false, fmt.Errorf("%w\nGoogle Cloud does not answer. Check the network and HTTPS_PROXY", err)
	default:
		// This is the first call of a deploy, and so where credentials turn out to have expired.
		return err == nil, explain(store.Ignore(err, store.ErrNotFound))
	}
}

// CheckBuckets fails unless each bucket that a deploy would use is the project's, or has a name that is still free.
func (s *Site) CheckBuckets(ctx context.Context) error {
	for _, name := range []string{s.StateBucket(), s.bucket("control").Name(), s.bucket("data").Name()} {
		if _, err := s.hasBucket(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) ensureStateBucket(ctx context.Context, region string) error {
	if exists, err := s.hasBucket(ctx, s.StateBucket()); exists || err != nil {
		return err
	}
	err := s.storage.Bucket(s.StateBucket()).CreateVersioned(ctx, s.Project, region)
	if err == nil {
		return nil
	}
	// The bucket may have come in between: from a try whose reply was lost, another deploy, or a stranger.
	if exists, checkErr := s.hasBucket(ctx, s.StateBucket()); exists || checkErr != nil {
		return checkErr
	}
	return explain(err)
}
