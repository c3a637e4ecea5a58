package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// commandPatience is for repeating an action that failed. The command is saved by then, so after
// that the sweep takes over.
const commandPatience = 3 * time.Second

// Command carries out a message from the submit topic. It returns nil once the command, or its
// rejection, is saved; after an error the message must be delivered again.
func (c *Controller) Command(ctx context.Context, message events.Message) error {
	if message.PublishedAt.IsZero() {
		message.PublishedAt = c.Clock.Now()
	}
	var id string
	var err error
	action := cmp.Or(protocol.Action(message.Attributes[protocol.ActionAttribute]), protocol.ActionSubmit)
	switch {
	case action == protocol.ActionSubmit:
		id, err = c.submit(ctx, message)
	case action == protocol.ActionCancel:
		id, err = c.cancel(ctx, message)
	case action == protocol.ActionRetry:
		id, err = c.retry(ctx, message)
	case action == protocol.ActionRemove:
		id, err = c.remove(ctx, message)
	case action.ForOperators():
		err = spec.Problems{{Message: fmt.Sprintf("the action %q is for operators, and counts only on the topic %s", action, c.Deployment.OperatorTopic())}}
	default:
		id, _ = spec.ParseReference(message.Data) // Only to file the rejection where its sender will look.
		err = spec.Problems{{Message: fmt.Sprintf("the action %.40q is not supported; %s", action,
			spec.Suggest(string(action), []string{
				string(protocol.ActionSubmit), string(protocol.ActionCancel), string(protocol.ActionRetry), string(protocol.ActionRemove),
			}))}}
	}
	return c.answer(ctx, cmp.Or(id, protocol.DefaultID(message.ID)), action, message, err)
}

// answer turns a command's problems into a saved rejection, and logs any other failure.
func (c *Controller) answer(ctx context.Context, id string, action protocol.Action, message events.Message, err error) error {
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		err = c.reject(ctx, id, action, message, problems)
	}
	if err != nil {
		c.Log.Error("command failed", logging.JobID, id, "action", action, "error", err)
	}
	return err
}

func (c *Controller) submit(ctx context.Context, message events.Message) (string, error) {
	parsed, err := c.parse(ctx, message)
	if err == nil {
		err = c.submitParsed(ctx, parsed, message)
	}
	if _, refused := errors.AsType[spec.Problems](err); refused {
		err = cmp.Or(c.dropCode(ctx, parsed, message.PublishedAt), err)
	}
	return parsed.ID, err
}

func (c *Controller) submitParsed(ctx context.Context, parsed spec.Job, message events.Message) error {
	sources, err := c.resolve(ctx, parsed, message.ID)
	if err != nil {
		return store.Ignore(err, errRefusedBefore)
	}
	submission := protocol.Submission{Version: protocol.VersionFor(parsed), Job: parsed, PublishedAt: message.PublishedAt, Sources: sources}
	if err := c.refuseRemoved(ctx, submission); err != nil {
		return err
	}
	v, err := c.accept(ctx, submission)
	//mutant:compare-digest
	if err == nil && v.record.Digest != parsed.Digest() {
		err = spec.Problems{{Message: job.IDTaken(parsed.ID)}}
	}
	return err
}

// parse holds a job to today's prices and caps only if it is new: a message that is delivered again must get the same answer.
func (c *Controller) parse(ctx context.Context, message events.Message) (spec.Job, error) {
	parsed, err := spec.Parse(message.Data, spec.Options{Market: c.Policy.Market, AnyPrice: true})
	capped := c.Deployment.Caps.Any() || c.Deployment.Caps.LabelRequired
	if parsed.ID = cmp.Or(parsed.ID, protocol.DefaultID(message.ID)); err != nil || (!parsed.DependsOnPrices() && !capped) {
		return parsed, err
	}
	if c.loadPrices(ctx); c.Prices.Load() == nil {
		return parsed, errors.New("the prices could not be read")
	}
	_, refusal := spec.Parse(message.Data, spec.Options{Market: c.policy().Market})
	if why := new(job.NewRecord(protocol.Submission{Job: parsed})).Beyond(c.policy()); refusal == nil && why != "" {
		refusal = spec.Problems{{Message: why}}
	}
	if refusal != nil {
		if _, err = c.resume(ctx, protocol.KeyOf(parsed.ID)); errors.Is(err, store.ErrNotFound) {
			err = refusal
		}
		return parsed, err
	}
	if _, err = c.Control.Stat(ctx, protocol.RejectionName(parsed.ID, message.ID)); err == nil {
		return parsed, spec.Problems{{Message: "it was refused at its first delivery"}}
	}
	return parsed, store.Ignore(err, store.ErrNotFound)
}

// accept saves a job, or takes up the one that has its ID, and starts on it.
func (c *Controller) accept(ctx context.Context, submission protocol.Submission) (*visit, error) {
	//mutant:write-marker
	first, err := c.mark(ctx, submission)
	if err != nil {
		return nil, err
	}
	v, err := c.begin(ctx, first)
	if err != nil {
		return nil, err
	}
	//mutant:first-visit
	return v, v.obey(ctx)
}

// mark creates the active marker, and returns the submission that it holds: the first one wins.
func (c *Controller) mark(ctx context.Context, submission protocol.Submission) (protocol.Submission, error) {
	name := protocol.MarkerName(protocol.KeyOf(submission.Job.ID))
	_, err := store.WriteJSON(ctx, c.Control, name, submission, store.IfAbsent)
	if !errors.Is(err, store.ErrConflict) {
		return submission, err
	}
	first, _, err := store.ReadJSON[protocol.Submission](ctx, c.Control, name)
	if errors.Is(err, store.ErrNotFound) {
		return submission, nil // The job has just finished, so its record will decide.
	}
	return first, err
}

// begin starts a visit that creates the marked job's record or, if that exists, takes it up.
func (c *Controller) begin(ctx context.Context, submission protocol.Submission) (*visit, error) {
	v := c.newVisit(store.Stored[job.Record]{Value: job.NewRecord(submission), Generation: store.IfAbsent})
	if submission.Lane == nil {
		v.record.Data = job.NewData(submission.Job.Retain, c.Deployment.Retain, c.Policy.TrimAfter)
	}
	// Both are read after the marker is written, as a cancel reads the marker after writing them: one sees the other.
	var gate sync.WaitGroup
	defer gate.Wait()
	gate.Go(func() { v.earlyGate = v.readGate(ctx) })
	gate.Go(func() { v.lessons = c.readLessons(ctx) })
	gate.Go(func() { c.loadPrices(ctx) })
	early, _, err := store.ReadJSON[protocol.EarlyCancel](ctx, c.Control, protocol.EarlyCancelName(v.record.Key()))
	v.cancel = err == nil && !early.PublishedAt.Before(submission.PublishedAt)
	if store.Ignore(err, store.ErrNotFound) != nil {
		return v, err
	}
	v.removed, err = c.claim(ctx, &v.record)
	return v, err
}

// resume opens a job by its record or, failing that, by its marker.
func (c *Controller) resume(ctx context.Context, key protocol.Key) (*visit, error) {
	v, err := c.open(ctx, key)
	if !errors.Is(err, store.ErrNotFound) {
		return v, err
	}
	submission, _, err := store.ReadJSON[protocol.Submission](ctx, c.Control, protocol.MarkerName(key))
	if err != nil {
		return nil, err
	}
	return c.begin(ctx, submission)
}

func (c *Controller) cancel(ctx context.Context, message events.Message) (string, error) {
	id, err := spec.ParseReference(message.Data)
	if err != nil {
		return id, err
	}
	if task, isTask := spec.ParseTask(id); isTask {
		return id, c.cancelTask(ctx, task)
	}
	key := protocol.KeyOf(id)
	v, err := c.open(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		// Pub/Sub keeps no order, so the job may be on its way.
		if err := c.cancelEarly(ctx, key, message.PublishedAt); err != nil {
			return id, err
		}
		v, err = c.resume(ctx, key)
	}
	if errors.Is(err, store.ErrNotFound) {
		return id, spec.Problems{{Message: fmt.Sprintf("there is no job %q; if one was published before this cancel, it will be cancelled when it arrives", id)}}
	}
	if err != nil {
		return id, err
	}
	if v.record.Lane != nil {
		return id, v.record.OnlyALane("cancel")
	}
	v.cancel = true
	return id, v.obey(ctx)
}

// cancelEarly keeps the latest of the cancels that found no job.
func (c *Controller) cancelEarly(ctx context.Context, key protocol.Key, publishedAt time.Time) error {
	_, err := store.UpdateJSON(ctx, c.Control, protocol.EarlyCancelName(key), protocol.EarlyCancel{}, func(early protocol.EarlyCancel) protocol.EarlyCancel {
		if early.PublishedAt.Before(publishedAt) {
			return protocol.EarlyCancel{Version: protocol.Version, PublishedAt: publishedAt}
		}
		return early
	})
	return err
}

// obey saves a command and starts on it. It does not wait for VMs: their events follow.
func (v *visit) obey(ctx context.Context) error {
	_, err := v.repeat(ctx, 0, commandPatience, func(left progress) bool { return !left.actionFailed })
	return err
}

func (c *Controller) reject(ctx context.Context, id string, action protocol.Action, message events.Message, problems spec.Problems) error {
	c.Log.Warn("message rejected", logging.JobID, id, "message_id", message.ID, "detail", problems.Error())
	return store.CreateJSON(ctx, c.Control, protocol.RejectionName(id, message.ID), protocol.Rejection{
		Version: protocol.Version, ID: id, MessageID: message.ID, Action: action, State: string(job.Rejected),
		Message: problems.Error(), Problems: problems, RejectedAt: c.Clock.Now(),
	})
}
