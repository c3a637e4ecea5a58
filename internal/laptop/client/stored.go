package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Stored reads what jobs have in the data bucket.
func (c *Client) Stored() retention.Reader {
	return retention.Reader{Control: c.control, Data: c.data, DataBucket: c.Deployment.DataBucket}
}

// Sizes returns the bytes of every job by kind, without listing the data bucket.
func (c *Client) Sizes(ctx context.Context) ([]retention.Size, error) { return c.Stored().Sizes(ctx) }

// Records returns those of the accepted jobs that match, newest first. It reads every one.
func (c *Client) Records(ctx context.Context, matches func(*job.Base) bool) (jobs []job.Base, err error) {
	read := func(ctx context.Context, entry store.Object) (job.Base, error) {
		return c.records().Base(ctx, protocol.IndexedKey(entry.Name))
	}
	for record, err := range inOrder(ctx, c.control.List(ctx, protocol.IndexPrefix, ""), recordsAhead, read) {
		if err != nil {
			return nil, err
		}
		if matches(&record) {
			jobs = append(jobs, record)
		}
	}
	return jobs, nil
}

// Remove has the controller delete the data of some jobs, as a submitter may not, and returns once it is gone.
// It gives up when none has been finished for the time given.
func (c *Client) Remove(ctx context.Context, jobs []job.Base, limit time.Duration) error {
	// All are published first, so that an interruption does not leave half of them unasked.
	messages := make([]string, len(jobs))
	err := transfer.Each(ctx, jobs, func(ctx context.Context, i int, record job.Base) error {
		reference, err := protocol.Encode(spec.Reference{ID: record.ID})
		if err == nil {
			messages[i], err = c.publish(ctx, protocol.ActionRemove, reference)
		}
		return err
	})
	if err != nil {
		return err
	}
	return transfer.Each(ctx, jobs, func(ctx context.Context, i int, record job.Base) error {
		return c.awaitRemoval(ctx, &record, messages[i], limit)
	})
}

func (c *Client) awaitRemoval(ctx context.Context, before *job.Base, messageID string, limit time.Duration) error {
	for began := time.Now(); time.Since(began) < limit; {
		record, err := c.records().Base(ctx, before.Key())
		if store.Ignore(err, store.ErrNotFound) != nil || record.Data.Removals > before.Data.Removals {
			return err
		}
		rejection, _, err := store.ReadJSON[protocol.Rejection](ctx, c.control, protocol.RejectionName(before.ID, messageID))
		if err == nil {
			err = spec.Problems(rejection.Problems)
		}
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if err := Pause(ctx, began); err != nil {
			return err
		}
	}
	return fmt.Errorf("the removal of %s is published, but not finished after %s; it goes on, and the same command waits for it again", before.ID, spec.Duration(limit))
}

// checkData refuses a retry that would fail at once, which would use its ID up.
func (c *Client) checkData(ctx context.Context, retry protocol.Submission) error {
	record := job.NewBase(retry)
	gone, err := c.Stored().Gone(ctx, &record)
	why := record.DoWithout(gone, c.Deployment.DataBucket)
	if err == nil && why == "" && record.Waiting() {
		why, err = c.awaitedIsRemoved(ctx, &record)
	}
	if err == nil && why != "" {
		return spec.Problemf("job %q cannot be retried: %s", retry.Retry.Of, why)
	}
	return err
}

// awaitedIsRemoved says why if a retry would wait for a job that has lost what the retry is to take from it.
func (c *Client) awaitedIsRemoved(ctx context.Context, retry *job.Base) (why string, err error) {
	for _, use := range retry.FromAfter() {
		// The controller has the last word on a job that is unknown, and on a task, which has several lines of retries.
		if _, isTask := spec.ParseTask(use.Job); isTask {
			continue
		}
		newest, err := c.newest(ctx, use.Job)
		if store.Ignore(err, ErrNoJob) != nil {
			return "", err
		}
		if newest == nil || newest.Common().State != job.Succeeded || !newest.Common().Data.Removed() {
			continue
		}
		lost := newest.Status(c.Deployment.DataBucket, time.Now()).Artifacts == nil
		if use.Kind == protocol.Snapshots {
			_, refusal := newest.Common().ToResumeFrom()
			lost = refusal != nil
		}
		if lost {
			return fmt.Sprintf("it needs %s of job %s, which have been removed; first retry that job with --fresh", use.Kind, newest.Common().ID), nil
		}
	}
	return "", nil
}

// noteKeptCode names a job for which a removed job's code stays. The record does not, as thousands may share one upload.
func (c *Client) noteKeptCode(ctx context.Context, record *job.Base, status *job.Status) error {
	code := record.Code(c.Deployment.DataBucket)
	if code == "" || !record.Data.Removed() {
		return nil
	}
	keeper, err := c.Stored().CodeKeptFor(ctx, code)
	if keeper != "" {
		status.Data.Kept = append(status.Data.Kept, job.Kept{Use: protocol.Use{Kind: protocol.Code, Prefix: code}, For: keeper})
	}
	return err
}
