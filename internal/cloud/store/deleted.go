package store

import (
	"context"
	"time"
)

// Keeping is what a bucket does with an object that is deleted or overwritten. With the zero value it is gone at once.
type Keeping struct {
	// SoftDelete is for how long it can be restored, and bills.
	SoftDelete time.Duration
	Versions   bool
}

// Keeping reads the bucket's settings.
func (b *Bucket) Keeping(ctx context.Context) (Keeping, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	attrs, err := b.handle.Attrs(ctx)
	if err != nil {
		return Keeping{}, b.wrap("find", "", err)
	}
	keeping := Keeping{Versions: attrs.VersioningEnabled}
	if policy := attrs.SoftDeletePolicy; policy != nil {
		keeping.SoftDelete = policy.RetentionDuration
	}
	return keeping, nil
}
