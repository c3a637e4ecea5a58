package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// maxSteps bounds one pass. A job that is refused at once in every zone takes three steps a zone.
	maxSteps = 400

	firstPause = 100 * time.Millisecond
	maxPause   = 4 * time.Second
)

// visit is one handler's work on one job.
type visit struct {
	*Controller
	log        *slog.Logger
	record     job.Record
	generation store.Generation
	// stored is the record's bytes, which may hold fields of a later release.
	stored []byte

	cancel bool
	// removed says why a new job cannot run. It counts only if this visit is the one to create the record.
	removed string
	// controls are the operators' orders as last read, if they have been.
	controls *protocol.Controls
	// earlyGate is a reading of the gate that the next observation may use instead of its own.
	earlyGate job.Gate
	// foundResumed means that the job was paused, and this visit has found the pause lifted.
	foundResumed bool
	// suspect is a launch that Compute says it has done something to, though its VM may still be running.
	suspect job.Seat
	// hinted is the VM that the visit's event names, if it has one.
	hinted job.Seat
	// focus, if it is set, is the one node of a group that the visit is about.
	focus job.Seat
	// drop holds tasks that a lane is to cancel.
	drop []int
	// ledger is a reading of the queue that the next observation may use instead of its own.
	ledger *admission.Ledger

	// lessons are read once, as they only order the offers.
	lessons []placement.Lesson

	// What this visit's own actions found out, which no read could.
	inserts map[job.Seat]job.Insert
	indexed bool
	tallies []protocol.Tally
	// instances holds the VMs as last read, in the look that began at lookedAt.
	instances map[job.Seat]gce.Instance
	lookedAt  time.Time
}

// progress is how a pass left the job.
type progress struct {
	// changing means that a VM is between states or could not be read.
	changing bool
	// actionFailed means that something the record calls for is yet to be done.
	actionFailed bool
}

func (c *Controller) newVisit(record store.Stored[job.Record]) *visit {
	return &visit{
		Controller: c, log: c.Log.With(logging.JobID, record.Value.ID),
		record: record.Value, generation: record.Generation, stored: record.Bytes, inserts: map[job.Seat]job.Insert{},
	}
}

// open starts a visit to a job that has a record.
func (c *Controller) open(ctx context.Context, key protocol.Key) (*visit, error) {
	record, err := store.Load[job.Record](ctx, c.Control, protocol.RecordName(key))
	if err != nil {
		return nil, err
	}
	return c.newVisit(record), nil
}

func (v *visit) reload(ctx context.Context) error {
	record, err := store.Reload(ctx, v.Control, protocol.RecordName(v.record.Key()), store.Stored[job.Record]{Value: v.record, Bytes: v.stored})
	if err == nil {
		v.record, v.generation, v.stored = record.Value, record.Generation, record.Bytes
	}
	return err
}

// pass observes, decides, saves and acts, again for as long as its actions bring news.
func (v *visit) pass(ctx context.Context) (progress, error) {
	var teaching sync.WaitGroup
	defer teaching.Wait()
	for range maxSteps {
		decision := v.decide(ctx)
		widened := v.widen(decision.Record)
		err := v.save(ctx, decision.Record)
		if errors.Is(err, store.ErrConflict) {
			// Whether the other writer was a rival or our own retry, the record says what is left to do.
			err = v.reload(ctx)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return progress{}, err
		}
		v.raise(decision.Alerts)
		v.lessons = append(slices.Clip(v.lessons), decision.Lessons...)
		teaching.Go(func() { v.teach(ctx, decision.Lessons) })
		if news, failed := v.act(ctx, decision.Actions); !news && !widened {
			return progress{changing: decision.Unsettled, actionFailed: failed || v.record.Hold.Unknown}, nil
		}
	}
	return progress{}, fmt.Errorf("job %s did not settle in %d steps", v.record.ID, maxSteps)
}

func (v *visit) decide(ctx context.Context) job.Decision {
	seen := v.observe(ctx)
	return job.Decide(v.record, seen, v.Clock.Now(), v.policy())
}

// widen ends the focus, if a decision has something to be done to other nodes.
func (v *visit) widen(decided job.Record) bool {
	if v.focus == (job.Seat{}) || !slices.ContainsFunc(decided.Launches, func(l job.Launch) bool {
		was := v.record.At(l.Seat())
		return l.Seat() != v.focus && was != nil && (was.Order.Sequence != l.Order.Sequence || was.Retired != l.Retired)
	}) {
		return false
	}
	v.focus = job.Seat{}
	return true
}

// repeat makes passes until one leaves the job as done wants it, and reports whether that came in time.
// What has already taken long is unlikely to end in a moment, so the pauses start at a quarter of the time waited.
func (v *visit) repeat(ctx context.Context, waited, patience time.Duration, done func(progress) bool) (bool, error) {
	deadline := v.Clock.Now().Add(patience)
	for pause := min(max(waited/4, firstPause), maxPause); ; pause = min(pause*3/2, maxPause) {
		left, err := v.pass(ctx)
		if err != nil || done(left) {
			return err == nil, err
		}
		if v.Clock.Now().Add(pause).After(deadline) {
			return false, nil
		}
		if err := v.Clock.Sleep(ctx, pause); err != nil {
			return false, err
		}
		if err := v.reload(ctx); err != nil {
			return false, err
		}
	}
}

// save writes the record if it has changed.
func (v *visit) save(ctx context.Context, record job.Record) error {
	if v.generation != store.IfAbsent && reflect.DeepEqual(v.record, record) {
		return nil
	}
	// Values can differ and still be stored alike, such as an empty list and none.
	before, beforeErr := protocol.Encode(v.record)
	after, afterErr := protocol.Encode(record)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return fmt.Errorf("encode the record of %s: %w", record.ID, err)
	}
	if v.generation != store.IfAbsent && bytes.Equal(before, after) {
		return nil
	}
	after, err := protocol.KeepUnknown(v.stored, before, after)
	if err != nil {
		return fmt.Errorf("encode the record of %s: %w", record.ID, err)
	}
	generation, err := v.Control.Write(ctx, protocol.RecordName(record.Key()), after, v.generation)
	if err != nil {
		return err
	}
	if record.State != v.record.State || record.Message != v.record.Message || record.Released != v.record.Released {
		v.log.Info("job changed", "state", record.State, "reason", record.Reason, "released", record.Released, "detail", record.Message)
	}
	v.record, v.generation, v.stored = record, generation, after
	return nil
}

func (v *visit) ref(l *job.Launch) gce.Ref {
	return gce.Ref{Zone: l.Zone, Name: v.record.Node(l.Seat()).VMName(v.Deployment.Name).String()}
}
