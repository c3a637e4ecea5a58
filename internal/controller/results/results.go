// Package results tells users how a job or a task has ended, on the results topic and in the control bucket.
package results

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Publisher is what is needed of Pub/Sub.
type Publisher interface {
	Publish(ctx context.Context, topic string, data []byte, attributes map[string]string) (string, error)
}

// Announcer serves one deployment.
type Announcer struct {
	Deployment protocol.Deployment
	Records    records.Reader
	Publisher  Publisher
	Now        func() time.Time
}

// Publish sends a record's result and then stores it, unless it is stored already. So a result is published at least once.
func (a Announcer) Publish(ctx context.Context, record records.Record) error {
	_, err := a.Records.Control.Stat(ctx, protocol.ResultName(record.Common().ID))
	if errors.Is(err, store.ErrNotFound) {
		return a.publish(ctx, record)
	}
	return err
}

func (a Announcer) publish(ctx context.Context, record records.Record) error {
	status := record.Status(a.Deployment.DataBucket, a.Now())
	result, err := protocol.Encode(status)
	if err != nil {
		return fmt.Errorf("encode the result: %w", err)
	}
	attributes := map[string]string{"id": status.ID, "state": string(status.State)}
	if task, isTask := spec.ParseTask(status.ID); isTask {
		attributes["array"] = task.Array
	}
	if _, err := a.Publisher.Publish(ctx, a.Deployment.ResultsTopic, result, attributes); err != nil {
		return err
	}
	_, err = a.Records.Control.Write(ctx, protocol.ResultName(status.ID), result, store.IfAbsent)
	return store.Ignore(err, store.ErrConflict)
}

// Tidy deletes what the attempts of a finished job have left half written, and the snapshots that it no longer keeps.
func (a Announcer) Tidy(ctx context.Context, record *job.Base) error {
	if len(record.Attempts) == 0 {
		return nil
	}
	return snapshot.Tidy(ctx, a.Records.Data, record.ID, len(record.Attempts), record.Kept())
}

// FinishTask stores the record of a task that is over, which is never written again, then its result and last its tally.
// It reports whether this call was the one to write the tally.
func (a Announcer) FinishTask(ctx context.Context, parent *array.Record, index int, document *protocol.Task) (tallied bool, err error) {
	if index >= parent.Job.Tasks() {
		return false, nil
	}
	task := new(parent.TaskRecord(index, document, a.Now()))
	if !task.State.Final() {
		return false, nil
	}
	_, err = records.Save(ctx, a.Records.Control, records.Stored{Generation: store.IfAbsent}, task)
	switch {
	case err == nil:
		err = a.publish(ctx, task)
	case errors.Is(err, store.ErrConflict):
		if task, err = a.Records.Task(ctx, task.ID); err == nil {
			err = a.Publish(ctx, task)
		}
	}
	if err == nil && task.MayHaveLitter() {
		err = a.Tidy(ctx, &task.Base)
	}
	if err != nil {
		return false, err
	}
	_, err = a.Records.Data.Write(ctx, task.Tally().Name(parent.ID), nil, store.IfAbsent)
	return err == nil, store.Ignore(err, store.ErrConflict)
}
