package controller

import (
	"context"
	"errors"
	"time"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func (c *Controller) janitor() retention.Janitor {
	return retention.Janitor{
		Reader: retention.Reader{Control: c.Control, Data: c.Data, DataBucket: c.Deployment.DataBucket},
		Now:    c.Clock.Now, Log: c.Log,
	}
}

// remove deletes a finished job's data. The message is acknowledged only once the bytes are gone.
func (c *Controller) remove(ctx context.Context, message events.Message) (string, error) {
	id, err := spec.ParseReference(message.Data)
	if err != nil {
		return id, err
	}
	// A removal that was refused as the job still ran must stay refused when it is delivered again.
	if _, err := c.Control.Stat(ctx, protocol.RejectionName(id, message.ID)); !errors.Is(err, store.ErrNotFound) {
		return id, err
	}
	record, err := c.janitor().Removable(ctx, id)
	if err == nil && record.SubmittedAt.After(message.PublishedAt) {
		err = refusal("job %q was submitted after this removal was asked for", id)
	}
	if err != nil {
		return id, err
	}
	defer c.Filing.Rest.End()
	return id, c.janitor().Remove(ctx, record.Key())
}

// refuseRemoved turns a new job away whose data is gone already, so that its ID stays free. It is claim that settles a race.
func (c *Controller) refuseRemoved(ctx context.Context, submission protocol.Submission) error {
	record := job.NewRecord(submission)
	gone, err := c.janitor().Gone(ctx, &record)
	why := record.DoWithout(gone, c.Deployment.DataBucket)
	if err != nil || why == "" {
		return err
	}
	if known, err := c.accepted(ctx, record.ID); err != nil || known != nil {
		return err
	}
	return refusal("%s", why)
}

// dropCode is for a job that is refused. It has no record, so no rm or retain would ever reach its code.
func (c *Controller) dropCode(ctx context.Context, refused spec.Job, publishedAt time.Time) error {
	defer c.Filing.Rest.End()
	record := job.Record{Job: refused}
	return c.janitor().Refused(ctx, record.Code(c.Deployment.DataBucket), publishedAt)
}

// claim keeps what a job refers to from being removed. If it comes too late for something that the job cannot do without, it says so.
func (c *Controller) claim(ctx context.Context, record *job.Record) (why string, err error) {
	if record.Lane != nil {
		return "", nil // Its array has, and outlasts it.
	}
	gone, err := c.janitor().Claim(ctx, record)
	if err != nil {
		return "", err
	}
	return record.DoWithout(gone, c.Deployment.DataBucket), nil
}

// sweepData does not fail the sweep, as no VM bills for it and the next one tries again.
func (c *Controller) sweepData(ctx context.Context, jobsActive bool) {
	if err := c.janitor().Sweep(ctx, &c.Filing.Rest, jobsActive); err != nil {
		c.Log.Warn("stored data not swept", "error", err)
	}
}
