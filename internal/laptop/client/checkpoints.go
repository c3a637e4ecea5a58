package client

import (
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Checkpoints lists a job's durable checkpoints, newest first.
func (c *Client) Checkpoints(ctx context.Context, id string) ([]job.Checkpoint, error) {
	record, err := records.BaseOf(c.find(ctx, id))
	if errors.Is(err, store.ErrNotFound) {
		_, err = c.unrecorded(ctx, id) // One that is rejected or not yet accepted has none.
	}
	if record.Kind.HasChildren() {
		return nil, spec.Problemf("%q is an array, and each of its tasks has its own checkpoints; name one, such as %[1]s.0", id)
	}
	return record.Checkpoints(), err
}
