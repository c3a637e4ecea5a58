package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Retried is the answer to a retry.
type Retried struct {
	ID string
	// Existed means that it had been asked for before. Accepted is false while the controller has yet to answer.
	Existed, Accepted bool
}

// Retry asks for the successor of a finished job. If there can be none, the error is spec.Problems.
func (c *Client) Retry(ctx context.Context, asked spec.Reference, limit time.Duration) (Retried, error) {
	retried := Retried{ID: spec.RetryID(asked.ID)}
	exists := func() (bool, error) {
		record, err := c.records().Base(ctx, protocol.KeyOf(retried.ID))
		if err != nil {
			return false, store.Ignore(err, store.ErrNotFound)
		}
		return true, record.CheckRetry(asked)
	}
	// The controller decides. Its rule is tried here too, so that a refusal does not wait on the functions.
	old, err := c.find(ctx, asked.ID)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%q: %w", asked.ID, ErrNoJob)
	}
	if err == nil {
		retried.Existed, err = exists()
	}
	retried.Accepted = retried.Existed
	if err != nil || retried.Existed {
		return retried, err
	}
	market := c.Deployment.Market()
	market.Timing = placement.Timing{} // What a boot costs is the controller's to say.
	successor, err := c.records().Successor(ctx, old, asked, market, time.Now(), time.Now())
	if err == nil {
		err = c.checkData(ctx, successor)
	}
	if err != nil {
		return retried, err
	}
	body, err := protocol.Encode(asked)
	if err != nil {
		return retried, err
	}
	messageID, err := c.publish(ctx, protocol.ActionRetry, body)
	if err == nil {
		retried.Accepted, err = c.awaitVerdict(ctx, retried.ID, messageID, protocol.RejectionName(asked.ID, messageID), exists, limit)
	}
	return retried, err
}

// Newest returns the record of a job's latest retry or, if it has none, its own.
func (c *Client) Newest(ctx context.Context, id string) (job.Base, error) {
	return records.BaseOf(c.newest(ctx, id))
}

func (c *Client) newest(ctx context.Context, id string) (newest records.Record, err error) {
	for next := id; ; next = spec.RetryID(next) {
		record, err := c.records().Get(ctx, protocol.KeyOf(next))
		switch {
		case errors.Is(err, store.ErrNotFound) && next == id:
			return nil, fmt.Errorf("%q: %w", id, ErrNoJob)
		case err != nil:
			return newest, store.Ignore(err, store.ErrNotFound)
		}
		newest = record
	}
}
