package store

import (
	"context"

	"cloud.google.com/go/storage"
)

// Name returns the bucket's name.
func (b *Bucket) Name() string { return b.name }

// Owner returns the number of the project that the bucket belongs to.
func (b *Bucket) Owner(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	attrs, err := b.handle.Attrs(ctx)
	if err != nil {
		return 0, b.wrap("find", "", err)
	}
	return int64(attrs.ProjectNumber), nil
}

// CreateVersioned makes a private bucket that keeps its objects' last versions.
func (b *Bucket) CreateVersioned(ctx context.Context, project, region string) error {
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
