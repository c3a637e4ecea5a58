package store

import (
	"context"
	"errors"

	"cloud.google.com/go/storage"
)

// Name returns the bucket's name.
func (b *Bucket) Name() string { return b.name }

// Exists reports whether there is such a bucket.
func (b *Bucket) Exists(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := b.handle.Attrs(ctx)
	if err = b.wrap("find", "", err); errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// CreateVersioned makes a private bucket that keeps its objects' last versions, unless the bucket exists.
func (b *Bucket) CreateVersioned(ctx context.Context, project, region string) error {
	if exists, err := b.Exists(ctx); exists || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	const keptVersions = 20
	return b.wrap("create", "", b.handle.Create(ctx, project, &storage.BucketAttrs{
		Location:                 region,
		VersioningEnabled:        true,
		UniformBucketLevelAccess: storage.UniformBucketLevelAccess{Enabled: true},
		PublicAccessPrevention:   storage.PublicAccessPreventionEnforced,
		Lifecycle: storage.Lifecycle{Rules: []storage.LifecycleRule{{
			Action: storage.LifecycleAction{Type: storage.DeleteAction}, Condition: storage.LifecycleCondition{NumNewerVersions: keptVersions},
		}}},
	}))
}
