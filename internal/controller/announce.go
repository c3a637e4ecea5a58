package controller

import (
	"context"
	"errors"
	"fmt"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// announce enters the job's costs, publishes the result, stores it, tidies and measures its data, and removes the marker. In that order each step proves
// the one before, and the marker brings the sweep back until all are done.
func (v *visit) announce(ctx context.Context) error {
	err := v.enterCosts(ctx, &v.record)
	if err == nil && v.record.Lane == nil {
		//mutant:publish-result
		err = v.publishOnce(ctx, &v.record)
	}
	if err == nil && v.record.Lane == nil && len(v.record.Attempts) > 0 {
		err = v.tidy(ctx, &v.record)
	}
	if err == nil && v.record.Lane == nil {
		err = v.janitor().Released(ctx, &v.record)
		v.Filing.Rest.End()
	}
	if err == nil {
		err = v.Control.Delete(ctx, protocol.MarkerName(v.record.Key()))
	}
	// What follows only spares other jobs the wait for a sweep.
	if err == nil && v.record.Lane != nil {
		v.tellArray(ctx)
	} else if err == nil {
		v.wakeWaiters(ctx, v.record.Key())
	}
	return err
}

func (c *Controller) tidy(ctx context.Context, record *job.Record) error {
	return snapshot.Tidy(ctx, c.Data, record.ID, len(record.Attempts), record.Kept())
}

func (c *Controller) publishOnce(ctx context.Context, record *job.Record) error {
	_, err := c.Control.Stat(ctx, protocol.ResultName(record.ID))
	if errors.Is(err, store.ErrNotFound) {
		err = c.publishResult(ctx, record)
	}
	return err
}

func (c *Controller) publishResult(ctx context.Context, record *job.Record) error {
	result, err := protocol.Encode(record.Status(c.Deployment.DataBucket, c.Clock.Now()))
	if err != nil {
		return fmt.Errorf("encode the result: %w", err)
	}
	attributes := map[string]string{"id": record.ID, "state": string(record.State)}
	if task, isTask := spec.ParseTask(record.ID); isTask {
		attributes["array"] = task.Array
	}
	if _, err := c.Publisher.Publish(ctx, c.Deployment.ResultsTopic, result, attributes); err != nil {
		return err
	}
	_, err = c.Control.Write(ctx, protocol.ResultName(record.ID), result, store.IfAbsent)
	return store.Ignore(err, store.ErrConflict)
}
