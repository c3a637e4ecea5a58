package retention

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/fixture"
)

const (
	week = 7 * 24 * time.Hour
	code = "workdirs/abc.tar.gz"
)

// site is two buckets and a clock, with jobs stored as the controller would leave them.
type site struct {
	Janitor
	t   *testing.T
	now time.Time
}

func newSite(t *testing.T) *site {
	s := &site{t: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.Janitor = Janitor{
		Reader: Reader{Control: &fixture.Memory{}, Data: &fixture.Memory{}, DataBucket: "data"},
		Now:    func() time.Time { return s.now }, Log: slog.New(slog.DiscardHandler),
	}
	return s
}

func (s *site) put(bucket store.Objects, name string, bytes int) {
	_, err := bucket.Write(s.t.Context(), name, make([]byte, bytes), store.Always)
	require.NoError(s.t, err)
}

func (s *site) save(name string, document any) {
	_, err := store.WriteJSON(s.t.Context(), s.Control, name, document, store.Always)
	require.NoError(s.t, err)
}

func snapshotOf(id string, sequence int) protocol.Snapshot {
	return protocol.Snapshot{Prefix: protocol.SnapshotPrefix(id, 1, sequence)}
}

// succeeded stores a job with 1 byte of logs, two snapshots of 10 bytes and 100 bytes of artifacts, as an earlier release would.
func (s *site) succeeded(submission protocol.Submission) *job.Base {
	id := submission.Job.ID
	submission.Kind = protocol.KindOf(submission.Job)
	r := job.NewBase(submission)
	r.State, r.Released, r.SubmittedAt, r.FinishedAt, r.Wait.Over = job.Succeeded, true, s.now, s.now, true
	if !r.Kind.HasChildren() {
		r.Attempts = []job.Attempt{{Number: 1, Report: protocol.Report{Snapshots: []protocol.Snapshot{snapshotOf(id, 2), snapshotOf(id, 1)}}}}
		s.put(s.Data, protocol.LogPrefix(id, 1, 0)+"0.log", 1)
		s.put(s.Data, snapshotOf(id, 1).Prefix+"manifest.json", 10)
		s.put(s.Data, snapshotOf(id, 2).Prefix+"manifest.json", 10)
		s.put(s.Data, protocol.ArtifactPrefix(id, 1)+"model", 100)
		s.put(s.Data, protocol.ArtifactPrefix(id, 1)+"empty/", 0)
	}
	s.save(protocol.RecordName(r.Key()), r)
	s.put(s.Control, protocol.ResultName(id), 0)
	if protocol.OwnerOf(id) == id {
		s.put(s.Control, protocol.IndexName(r.Key(), s.now), 0)
	}
	return &r
}

// run is succeeded, under this release.
func (s *site) run(submission protocol.Submission) *job.Base {
	r := s.succeeded(submission)
	r.Data = job.NewData(r.Job.Retain, 0, week)
	s.save(protocol.RecordName(r.Key()), r)
	_, err := s.Claim(s.t.Context(), r)
	require.NoError(s.t, err)
	require.NoError(s.t, s.Released(s.t.Context(), r))
	return r
}

// submit accepts a job as far as its marker, and returns why it cannot run.
func (s *site) submit(j Janitor, submission protocol.Submission) string {
	r := job.NewBase(submission)
	submission.Version = r.Version
	s.save(protocol.MarkerName(r.Key()), submission)
	gone, err := j.Claim(s.t.Context(), &r)
	require.NoError(s.t, err)
	return r.DoWithout(gone, s.DataBucket)
}

func plain(id string) protocol.Submission { return protocol.Submission{Job: spec.Job{ID: id}} }

func withCode(id string) protocol.Submission {
	return protocol.Submission{Job: spec.Job{ID: id, Workdir: "gs://data/" + code}}
}

func withInput(id, source string) protocol.Submission {
	return protocol.Submission{
		Job:     spec.Job{ID: id, Inputs: map[string]string{"in": "job:" + source}},
		Sources: protocol.Sources{Artifacts: map[string]string{source: "gs://data/" + protocol.ArtifactPrefix(source, 1)}},
	}
}

func resuming(id string, snapshots ...protocol.Snapshot) protocol.Submission {
	return protocol.Submission{Job: spec.Job{ID: id}, Sources: protocol.Sources{Snapshots: snapshots}}
}

func (s *site) rm(ids ...string) {
	for _, id := range ids {
		require.NoError(s.t, s.Remove(s.t.Context(), protocol.KeyOf(id)))
	}
}

func (s *site) sweepAfter(d time.Duration) {
	s.now = s.now.Add(d)
	require.NoError(s.t, s.Sweep(s.t.Context(), &Rest{}, false))
}

// bytes adds up the objects whose names hold some text.
func (s *site) bytes(text string) (total int64) {
	for object := range s.Data.List(s.t.Context(), "", "") {
		if strings.Contains(object.Name, text) {
			total += object.Size
		}
	}
	return total
}

func (s *site) read(id string) *job.Base {
	record, err := s.record(s.t.Context(), protocol.KeyOf(id))
	require.NoError(s.t, err)
	return &record
}

// watched returns a janitor whose calls are made one at a time, each after a hook that gets its number and may fail it.
func (s *site) watched(hook func(call int) error) Janitor {
	var mu sync.Mutex
	var calls int
	before := func() error {
		mu.Lock()
		defer mu.Unlock()
		calls++
		return hook(calls)
	}
	j := s.Janitor
	j.Control, j.Data = hooked{s.Control, before}, hooked{s.Data, before}
	return j
}

type hooked struct {
	store.Objects
	before func() error
}

func (h hooked) Read(ctx context.Context, name string) ([]byte, store.Generation, error) {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return nil, 0, err
	}
	return h.Objects.Read(ctx, name)
}

func (h hooked) Stat(ctx context.Context, name string) (store.Object, error) {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return store.Object{}, err
	}
	return h.Objects.Stat(ctx, name)
}

func (h hooked) Write(ctx context.Context, name string, data []byte, match store.Generation) (store.Generation, error) {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return 0, err
	}
	return h.Objects.Write(ctx, name, data, match)
}

func (h hooked) Delete(ctx context.Context, name string) error {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return err
	}
	return h.Objects.Delete(ctx, name)
}

func (h hooked) DeleteGeneration(ctx context.Context, name string, generation store.Generation) error {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return err
	}
	return h.Objects.DeleteGeneration(ctx, name, generation)
}

func (h hooked) List(ctx context.Context, prefix, from string) iter.Seq2[store.Object, error] {
	if err := cmp.Or(h.before(), ctx.Err()); err != nil {
		return func(yield func(store.Object, error) bool) { yield(store.Object{}, err) }
	}
	return h.Objects.List(ctx, prefix, from)
}
