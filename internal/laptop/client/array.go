package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/controller"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// ErrNotAnArray is for a job that has no tasks.
var ErrNotAnArray = errors.New("it is not an array: it has neither count nor matrix")

// viewLife is for how long each listed object lets a look at an array stand. A large one is many pages.
const viewLife = 2 * time.Millisecond

// arrayView is the latest look at an array, kept for a client that asks again and again.
type arrayView struct {
	sync.Mutex
	id    string
	final bool
	seen  job.ArraySighting
	until time.Time
}

func (c *Client) shelf() controller.Shelf { return controller.Shelf{Control: c.control, Data: c.data} }

func (c *Client) find(ctx context.Context, id string) (job.Record, error) {
	return c.shelf().Find(ctx, id, time.Now())
}

func (c *Client) lookAt(ctx context.Context, array *job.Record) (job.ArraySighting, error) {
	v := &c.view
	v.Lock()
	defer v.Unlock()
	if v.id == array.ID && v.final == array.State.Final() && time.Now().Before(v.until) {
		return v.seen, nil
	}
	seen, err := c.shelf().Lanes(ctx, array)
	if err == nil {
		seen.Tallies, err = c.shelf().Tallies(ctx, array.ID)
	}
	if err == nil {
		v.id, v.final, v.seen = array.ID, array.State.Final(), seen
		v.until = time.Now().Add(time.Duration(len(seen.Tallies)+len(seen.InHand)) * viewLife)
	}
	return seen, err
}

func (c *Client) array(ctx context.Context, id string) (job.Record, error) {
	record, err := c.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%q: %w", id, ErrNoJob)
	} else if err == nil && !record.IsArray() {
		err = fmt.Errorf("%q: %w", id, ErrNotAnArray)
	}
	return record, err
}

// Tasks says how each task of an array stands.
func (c *Client) Tasks(ctx context.Context, id string) ([]job.TaskLine, error) {
	array, err := c.array(ctx, id)
	if err != nil {
		return nil, err
	}
	seen, err := c.lookAt(ctx, &array)
	return array.TaskLines(seen), err
}

// Lineage returns an array and those whose results it has taken over.
func (c *Client) Lineage(ctx context.Context, id string) ([]string, error) {
	array, err := c.array(ctx, id)
	return array.Lineage(), err
}

// cancelSaved reports whether a job is bound to stop. For a task, it is its lane that has been told.
func (c *Client) cancelSaved(ctx context.Context, record *job.Record) (bool, error) {
	task, _ := spec.ParseTask(record.ID)
	if saved := record.CancelRequested || record.State.Final(); saved || !record.IsTask() {
		return saved, nil
	}
	array, err := c.record(ctx, protocol.KeyOf(task.Array))
	if err != nil {
		return false, err
	}
	seen, err := c.shelf().Lanes(ctx, &array)
	for _, lane := range seen.Lanes {
		if slices.Contains(lane.Dropped, task.Index) {
			return true, nil
		}
	}
	return false, err
}
