package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/agent/counters"
	"mayfly.dev/mayfly/internal/agent/secrets"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	// gatherTime lets changes made together go out together, as Storage takes one write a second for a name.
	gatherTime = time.Millisecond
	// reportPatience is how long a report is tried again.
	reportPatience = 30 * time.Minute
	// These keep a report, and so the record, small.
	maxWarnings = 8
	maxText     = 1000
)

// reporter keeps the agent's cumulative report, and writes it and the heartbeat.
type reporter struct {
	objects store.Objects
	name    string
	log     *slog.Logger
	now     func() time.Time
	// document returns what is stored for a report.
	document func(protocol.Report) any
	// pace is the least time between two writes.
	pace time.Duration
	// traffic is nil for a task, whose lane reports the whole VM's.
	traffic *counters.TrafficMeter

	mu      sync.Mutex
	report  protocol.Report
	changes int
	// hidden holds the forms of the job's secrets, once they are known.
	hidden secrets.Forms
	// started is when the attempt's first command started; it is zero while none runs.
	started time.Time
	// tasks holds the reporters of a lane's running tasks, by index.
	tasks map[int]*reporter
	// activity is nil while no command is watched. The first is announced on begun, so that status need not wait for it.
	activity *protocol.Activity
	begun    chan struct{}

	// sending is a lock that is held across a call, and so must be one that ctx can interrupt.
	sending    chan struct{}
	sent       int
	generation store.Generation
	writtenAt  time.Time
}

func newReporter(objects store.Objects, name string, log *slog.Logger, now func() time.Time) *reporter {
	return &reporter{
		objects: objects, name: name, log: log, now: now, document: func(r protocol.Report) any { return r },
		tasks: map[int]*reporter{}, sending: make(chan struct{}, 1), begun: make(chan struct{}, 1),
	}
}

// update changes the report without sending it.
func (r *reporter) update(change func(*protocol.Report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
	r.changes++
}

// post changes the report and sends it in the background.
func (r *reporter) post(ctx context.Context, change func(*protocol.Report)) {
	r.update(change)
	time.AfterFunc(gatherTime, func() {
		if err := r.send(ctx); err != nil && ctx.Err() == nil {
			r.log.Warn("report not sent", "error", err)
		}
	})
}

// send returns once every change made so far is durable.
func (r *reporter) send(ctx context.Context) error {
	return transfer.Retry(ctx, reportPatience, func() error { return r.write(ctx) })
}

// write goes by generation match, or a request that timed out could land late, over the final report.
func (r *reporter) write(ctx context.Context) error {
	select {
	case r.sending <- struct{}{}:
		defer func() { <-r.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, changes := r.current(); changes == r.sent {
		return nil
	}
	if early := r.pace - time.Since(r.writtenAt); early > 0 && gax.Sleep(ctx, early) != nil {
		return ctx.Err()
	}
	report, changes := r.current()
	generation, err := store.WriteJSON(ctx, r.objects, r.name, r.document(report), r.generation)
	r.writtenAt = time.Now()
	if err == nil {
		r.generation, r.sent = generation, changes
	} else if errors.Is(err, store.ErrConflict) {
		// Nobody else writes it, so one of ours landed unanswered.
		if object, err := r.objects.Stat(ctx, r.name); store.Ignore(err, store.ErrNotFound) == nil {
			r.generation = object.Generation
		}
	}
	return err
}

func (r *reporter) current() (protocol.Report, int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report
	report.Version, report.WrittenAt, report.Traffic = protocol.Version, r.now().UTC(), r.traffic.Read()
	return report, r.changes
}

// startClock and stopClock bracket the time that counts against the job's timeout.
func (r *reporter) startClock() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = time.Now()
}

func (r *reporter) stopClock() {
	r.update(func(report *protocol.Report) { report.Ran, r.started = r.ran(), time.Time{} })
}

// adopt has the heartbeat speak for a task too, until the function returned is called.
func (r *reporter) adopt(index int, task *reporter) (drop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks[index] = task
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.tasks, index)
	}
}

func (r *reporter) setActivity(activity *protocol.Activity) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.activity == nil && activity != nil {
		select {
		case r.begun <- struct{}{}:
		default:
		}
	}
	r.activity = activity
}

func (r *reporter) heartbeat() protocol.Heartbeat {
	r.mu.Lock()
	defer r.mu.Unlock()
	beat := protocol.Heartbeat{
		Version: protocol.Version, Attempt: r.report.Attempt, Ran: r.ran(), Activity: r.activity,
		Tasks: map[int]protocol.Heartbeat{},
	}
	for index, task := range r.tasks {
		beat.Tasks[index] = task.heartbeat()
	}
	return beat
}

// ran needs mu held.
func (r *reporter) ran() spec.Duration {
	if r.started.IsZero() {
		return r.report.Ran
	}
	return since(r.started)
}

func since(t time.Time) spec.Duration { return spec.Duration(time.Since(t).Round(time.Millisecond)) }

// warn adds something that the job's owner should know. It goes out with the next report.
func (r *reporter) warn(message string) {
	message = r.presentable(message)
	r.log.Warn("warning for the job", "detail", message)
	r.update(func(report *protocol.Report) {
		if slices.Contains(report.Warnings, message) {
			return
		}
		// The first and the latest are kept: early ones must not hide what went wrong at the end.
		report.Warnings = append(slices.Clip(report.Warnings), message)
		if len(report.Warnings) > maxWarnings {
			report.Warnings = slices.Delete(report.Warnings, maxWarnings/2, maxWarnings/2+1)
		}
	})
}

// beat writes the heartbeat until ctx ends.
func (r *reporter) beat(ctx context.Context, name string) {
	for {
		_, err := store.WriteJSON(ctx, r.objects, name, r.heartbeat(), store.Always)
		if err != nil && ctx.Err() == nil {
			r.log.Warn("heartbeat not sent", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.begun:
		case <-time.After(protocol.HeartbeatInterval):
		}
	}
}

// hide keeps secrets out of all that is made presentable from now on.
func (r *reporter) hide(values map[string]string) {
	forms := secrets.FormsOf(values)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hidden = forms
}

// presentable makes a text fit for a report. Secrets go first, as one that is cut in two is not recognised.
func (r *reporter) presentable(text string) string {
	r.mu.Lock()
	hidden := r.hidden
	r.mu.Unlock()
	return clip(hidden.Redact(text))
}

// presentableSnapshots hides secrets in the names of checkpoints. The true path stays too, as a restore needs it.
func (r *reporter) presentableSnapshots(snapshots []protocol.Snapshot) []protocol.Snapshot {
	snapshots = slices.Clone(snapshots)
	for i := range snapshots {
		s := &snapshots[i]
		if shown := r.presentable(s.Path); shown != s.Path {
			s.ShownPath = shown
		}
		s.Skipped = slices.Clone(s.Skipped)
		for j, name := range s.Skipped {
			s.Skipped[j] = r.presentable(name)
		}
	}
	return snapshots
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "..."
}
