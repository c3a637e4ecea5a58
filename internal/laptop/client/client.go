// Package client is a submitter's view of a deployment. It publishes commands and reads the buckets;
// there is no server to call.
package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// ErrNoJob means that nothing is known under an ID.
var ErrNoJob = errors.New("there is no such job")

// patience is how long a transfer is tried again.
const patience = 30 * time.Second

// Client reaches one deployment.
type Client struct {
	Deployment protocol.Deployment
	access     cloudapi.Access
	control    *store.Bucket
	data       *store.Bucket
	publisher  func() (*events.Publisher, error)
	compute    func() (*gce.Client, error)
	view       arrayView
}

// New connects to a deployment.
func New(ctx context.Context, access cloudapi.Access, deployment protocol.Deployment) (*Client, error) {
	storage, err := store.NewStreamingClient(ctx, access)
	if err != nil {
		return nil, err
	}
	return &Client{
		Deployment: deployment, access: access, control: storage.Bucket(deployment.ControlBucket), data: storage.Bucket(deployment.DataBucket),
		publisher: sync.OnceValues(func() (*events.Publisher, error) { return events.NewPublisher(ctx, access, deployment.Project) }),
		compute:   sync.OnceValues(func() (*gce.Client, error) { return gce.NewClient(ctx, access, deployment) }),
	}, nil
}

// Data moves files to and from the data bucket.
func (c *Client) Data() transfer.Mover { return transfer.Mover{Bucket: c.data, Patience: patience} }

// Inventory asks Compute what of the deployment exists.
func (c *Client) Inventory(ctx context.Context) (gce.Inventory, error) {
	compute, err := c.compute()
	if err != nil {
		return gce.Inventory{}, err
	}
	return compute.Inventory(ctx)
}

func (c *Client) publish(ctx context.Context, action protocol.Action, data []byte) (string, error) {
	return c.publishTo(ctx, c.Deployment.SubmitTopic, data, map[string]string{protocol.ActionAttribute: string(action)})
}

func (c *Client) publishTo(ctx context.Context, topic string, data []byte, attributes map[string]string) (string, error) {
	publisher, err := c.publisher()
	if err != nil {
		return "", err
	}
	return publisher.Publish(ctx, topic, data, attributes)
}

func (c *Client) record(ctx context.Context, key protocol.Key) (job.Record, error) {
	record, _, err := store.ReadJSON[job.Record](ctx, c.control, protocol.RecordName(key))
	return record, err
}

// Status returns what is known of a job, even one that was rejected or has yet to be accepted.
func (c *Client) Status(ctx context.Context, id string) (job.Status, error) {
	record, err := c.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return c.unrecorded(ctx, id)
	}
	if err == nil && record.IsArray() && len(record.Array.Lanes) > 0 && !record.State.Final() {
		var seen job.ArraySighting
		seen, err = c.lookAt(ctx, &record)
		record = record.Viewed(seen)
	}
	if err != nil {
		return job.Status{}, err
	}
	status := record.Status(c.Deployment.DataBucket, time.Now())
	if err := c.noteKeptCode(ctx, &record, &status); err != nil {
		return job.Status{}, err
	}
	if status.Released {
		// The result follows the record by a moment. Whoever is told "released" must find it there.
		_, err = c.control.Stat(ctx, protocol.ResultName(record.ID))
		if marked := record.ID; errors.Is(err, store.ErrNotFound) {
			if task, isTask := spec.ParseTask(marked); isTask {
				marked = task.Array
			}
			_, err = c.control.Stat(ctx, protocol.MarkerName(protocol.KeyOf(marked)))
			status.Released = errors.Is(err, store.ErrNotFound)
		}
	}
	return status, store.Ignore(err, store.ErrNotFound)
}

func (c *Client) unrecorded(ctx context.Context, id string) (job.Status, error) {
	rejections, err := c.rejections(ctx, id)
	if err != nil {
		return job.Status{}, err
	}
	receipt, _, err := store.ReadJSON[protocol.Receipt](ctx, c.data, protocol.ReceiptName(id))
	if store.Ignore(err, store.ErrNotFound) != nil {
		return job.Status{}, err
	}
	refused := slices.ContainsFunc(rejections, func(r protocol.Rejection) bool { return r.MessageID == receipt.MessageID })
	switch {
	case err == nil && !refused:
		return job.Unrecorded(id, job.Queued, "published; the submit function has not taken it up yet", receipt.PublishedAt), nil
	case len(rejections) > 0:
		latest := slices.MaxFunc(rejections, func(a, b protocol.Rejection) int { return a.RejectedAt.Compare(b.RejectedAt) })
		return job.Unrecorded(id, job.Rejected, latest.Message, latest.RejectedAt), nil
	default:
		return job.Status{}, fmt.Errorf("%q: %w", id, ErrNoJob)
	}
}

// rejections leaves out refused cancels, retries and removals, which say nothing about the job.
func (c *Client) rejections(ctx context.Context, id string) ([]protocol.Rejection, error) {
	objects, err := store.Collect(c.control.List(ctx, protocol.RejectionPrefix(id), ""))
	if err != nil {
		return nil, err
	}
	rejections := make([]protocol.Rejection, len(objects))
	err = transfer.Each(ctx, objects, func(ctx context.Context, i int, object store.Object) (err error) {
		rejections[i], _, err = store.ReadJSON[protocol.Rejection](ctx, c.control, object.Name)
		return err
	})
	return slices.DeleteFunc(rejections, func(r protocol.Rejection) bool {
		return r.Action == protocol.ActionCancel || r.Action == protocol.ActionRetry || r.Action == protocol.ActionRemove
	}), err
}

// Jobs yields every accepted job, newest first. It reads only as far as it is consumed.
func (c *Client) Jobs(ctx context.Context) iter.Seq2[job.Status, error] {
	return inOrder(ctx, c.control.List(ctx, protocol.IndexPrefix, ""), recordsAhead, func(ctx context.Context, entry store.Object) (job.Status, error) {
		record, err := c.record(ctx, protocol.IndexedKey(entry.Name))
		return record.Status(c.Deployment.DataBucket, time.Now()), err
	})
}

// How many objects are read at once when their order matters.
const (
	// recordsAhead is the page that list shows, and the job that tells it there are more.
	recordsAhead = 101
	chunksAhead  = 16
)

// bytesAhead bounds what is read side by side: the reads share the user's link, and each has a time limit.
const bytesAhead = 8 << 20

// inOrder reads a listing's objects several at a time, and yields the results in the listing's order.
func inOrder[T any](ctx context.Context, listing iter.Seq2[store.Object, error], readAhead int, read func(context.Context, store.Object) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var batch []store.Object
		var batchBytes int64
		flush := func() bool {
			results, errs := make([]T, len(batch)), make([]error, len(batch))
			var reads sync.WaitGroup
			for i, object := range batch {
				reads.Go(func() { results[i], errs[i] = read(ctx, object) })
			}
			reads.Wait()
			batch, batchBytes = nil, 0
			for i := range results {
				if !yield(results[i], errs[i]) {
					return false
				}
			}
			return true
		}
		for object, err := range listing {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			batch, batchBytes = append(batch, object), batchBytes+object.Size
			if (len(batch) == readAhead || batchBytes >= bytesAhead) && !flush() {
				return
			}
		}
		flush()
	}
}
