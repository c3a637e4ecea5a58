package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// retry submits the successor of a finished job. Its ID follows from the old one, so asking twice makes one job.
func (c *Controller) retry(ctx context.Context, message events.Message) (string, error) {
	asked, err := spec.ParseRetry(message.Data)
	if err != nil {
		return asked.ID, err
	}
	// A retry that was refused as the job still ran must stay refused when it is delivered again.
	if _, err := c.Control.Stat(ctx, protocol.RejectionName(asked.ID, message.ID)); !errors.Is(err, store.ErrNotFound) {
		return asked.ID, err
	}
	old, err := c.find(ctx, asked.ID)
	if errors.Is(err, store.ErrNotFound) {
		err = spec.Problems{{Message: fmt.Sprintf("there is no job %q to retry", asked.ID)}}
	}
	if err != nil {
		return asked.ID, err
	}
	submission, err := c.successor(ctx, &old, asked, message.PublishedAt)
	if err != nil {
		return asked.ID, err
	}
	v, err := c.accept(ctx, submission)
	if err != nil {
		return asked.ID, err
	}
	return asked.ID, v.record.CheckRetry(asked)
}

// successor returns the job that repeats one. A task takes much of that from its array, and from the arrays before.
func (c *Controller) successor(ctx context.Context, old *job.Record, asked spec.Reference, publishedAt time.Time) (protocol.Submission, error) {
	market := c.policy().Market
	if !old.IsTask() {
		return old.Retried(asked, market, publishedAt, c.Clock.Now())
	}
	task, _ := spec.ParseTask(old.ID) // It is a task's.
	array, err := c.shelf().record(ctx, task.Array)
	if err != nil {
		return protocol.Submission{}, err
	}
	var earlier []protocol.Task
	for _, id := range array.Retry.Earlier {
		document, err := c.shelf().task(ctx, spec.TaskID{Array: id, Index: task.Index})
		if err != nil {
			return protocol.Submission{}, err
		}
		if document != nil {
			earlier = append(earlier, *document)
		}
	}
	return old.RetriedTask(&array, earlier, asked, market, publishedAt, c.Clock.Now())
}
