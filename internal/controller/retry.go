package controller

import (
	"context"
	"errors"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/spec"
)

// retry submits the successor of a finished job. Its ID follows from the old one, so asking twice makes one job.
func (h handler) retry(ctx context.Context, message events.Message) (string, error) {
	asked, err := spec.ParseRetry(message.Data)
	if err != nil {
		return asked.ID, err
	}
	if rejected, err := h.wasRejected(ctx, asked.ID, message); rejected || err != nil {
		return asked.ID, err
	}
	old, err := h.records().Find(ctx, asked.ID, h.Clock.Now())
	if errors.Is(err, store.ErrNotFound) {
		err = spec.Problemf("there is no job %q to retry", asked.ID)
	}
	if err != nil {
		return asked.ID, err
	}
	submission, err := h.records().Successor(ctx, old, asked, h.policy().Market, message.PublishedAt, h.Clock.Now())
	if err != nil {
		return asked.ID, err
	}
	v, err := h.accept(ctx, submission)
	if err != nil {
		return asked.ID, err
	}
	return asked.ID, v.record().CheckRetry(asked)
}
