// Package retention measures and deletes what jobs have stored. Clients read through it, and only the controller deletes.
//
// One rule keeps a job from running on data that is being deleted. A job enters itself among the users of some data, and
// then looks whether that is condemned. A removal condemns the data, and then lists its users. So one sees the other.
package retention

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// width is how many jobs or objects are handled at once.
const width = 32

// Reader reads a deployment's buckets.
type Reader struct {
	Control, Data store.Objects
	DataBucket    string
}

// Janitor also changes them. Any number may work at once, and each may die anywhere.
type Janitor struct {
	Reader
	Now func() time.Time
	Log *slog.Logger
}

func (r Reader) record(ctx context.Context, key protocol.Key) (job.Record, error) {
	record, _, err := store.ReadJSON[job.Record](ctx, r.Control, protocol.RecordName(key))
	return record, err
}

// accepted finds a job even if it has only its marker yet.
func (r Reader) accepted(ctx context.Context, key protocol.Key) (job.Record, error) {
	record, err := r.record(ctx, key)
	if !errors.Is(err, store.ErrNotFound) {
		return record, err
	}
	submission, _, err := store.ReadJSON[protocol.Submission](ctx, r.Control, protocol.MarkerName(key))
	if errors.Is(err, store.ErrNotFound) {
		return r.record(ctx, key) // The marker goes only once there is a record.
	}
	return job.NewRecord(submission), err
}

// update changes a record by generation match. After a conflict, change is called again with the newer record.
func (j Janitor) update(ctx context.Context, key protocol.Key, change func(*job.Record) error) (job.Record, error) {
	for {
		stored, err := store.Load[job.Record](ctx, j.Control, protocol.RecordName(key))
		changed := stored.Value
		if err == nil {
			err = change(&changed)
		}
		if err != nil {
			return changed, err
		}
		data, err := protocol.Rewrite(stored.Bytes, stored.Value, changed)
		if err == nil && string(data) != string(stored.Bytes) {
			_, err = j.Control.Write(ctx, protocol.RecordName(key), data, stored.Generation)
		}
		if !errors.Is(err, store.ErrConflict) {
			return changed, err
		}
	}
}

// touch creates an empty object in the control bucket, unless it is there.
func (j Janitor) touch(ctx context.Context, name string) error {
	_, err := j.Control.Write(ctx, name, nil, store.IfAbsent)
	return store.Ignore(err, store.ErrConflict)
}

// each does all the work even if some fails, and returns the first failure.
func each[T any](items []T, work func(index int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for i, item := range items {
		group.Go(func() error { return work(i, item) })
	}
	return group.Wait()
}

// batches cuts a listing up, so that a long one is never in memory whole.
func batches(listing iter.Seq2[store.Object, error], size int) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		var batch []store.Object
		for object, err := range listing {
			if err != nil {
				yield(nil, err)
				return
			}
			if batch = append(batch, object); len(batch) == size {
				if !yield(batch, nil) {
					return
				}
				batch = nil
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// objectsOf lists what a job, or the tasks of an array, have in one folder.
func (r Reader) objectsOf(ctx context.Context, record *job.Record, folder protocol.DataFolder) iter.Seq2[store.Object, error] {
	prefix := folder.Name + "/" + record.ID + "/"
	if record.IsArray() {
		prefix = folder.Name + "/" + record.ID + "."
	}
	return func(yield func(store.Object, error) bool) {
		for object, err := range r.Data.List(ctx, prefix, "") {
			// The retries of an array, and of its tasks, lie under its prefix too.
			if use, _ := protocol.UseOf(object.Name); (err != nil || protocol.OwnerOf(use.Job) == record.ID) && !yield(object, err) {
				return
			}
		}
	}
}
