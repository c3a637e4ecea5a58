package retention

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// failWaiting stores a job that failed before its wait was over.
func (s *site) failWaiting(submission protocol.Submission) {
	require.Empty(s.t, s.submit(s.Janitor, submission))
	r := job.NewRecord(submission)
	r.State, r.Released = job.Failed, true
	s.save(protocol.RecordName(r.Key()), r)
}

func awaitingInput(id, source string) protocol.Submission {
	return protocol.Submission{Job: spec.Job{ID: id, After: []string{source}, Inputs: map[string]string{"in": "job:" + source}}}
}

func TestAJobThatWaitsKeepsTheCheckpointThatTheAwaitedTookOver(t *testing.T) {
	taken := snapshotOf("a", 2)
	taken.Path = "step-2"
	waiter := protocol.Submission{Job: spec.Job{ID: "c", After: []string{"b", "slow"}, ResumeFrom: "b"}}
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		s := newSite(t)
		a, b := s.run(plain("a")), s.run(resuming("b", taken))
		b.Attempts = []job.Attempt{{Number: 1}} // It has saved nothing of its own.
		s.save(protocol.RecordName(b.Key()), b)
		require.Empty(t, s.submit(s.Janitor, waiter))
		plans, err := s.Plan(t.Context(), []job.Base{*a, *b})
		require.NoError(t, err)
		assert.Equal(t, []Stay{{protocol.Snapshots, 10, "c"}}, plans[0].Kept)

		s.rm(order...)
		assert.EqualValues(t, 10, s.bytes("/a/"))
		given, err := s.read("b").ToResumeFrom()
		require.NoError(t, err)
		assert.Empty(t, s.submit(s.Janitor, resuming("c", given...)))

		s.failWaiting(waiter)
		s.rm("c")
		assert.Zero(t, s.bytes(""))
		_, err = s.read("b").ToResumeFrom()
		assert.ErrorContains(t, err, "have been removed")
	}
}

func TestAJobThatNeverBeganKeepsWhatItsRetryWouldTake(t *testing.T) {
	for name, end := range map[string]func(*site){
		"it failed as it waited": func(s *site) { s.failWaiting(awaitingInput("train", "prep")) },
		"it never had a VM": func(s *site) {
			train := s.run(awaitingInput("train", "prep"))
			train.State, train.Attempts = job.Cancelled, nil
			s.save(protocol.RecordName(train.Key()), train)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.run(plain("prep"))
			end(s)
			s.run(protocol.Submission{Job: spec.Job{ID: "prep.r2", Retain: spec.Retain(time.Hour)}})
			s.sweepAfter(2 * time.Hour)
			assert.EqualValues(t, 100, s.bytes("/prep.r2/"))
			s.rm("train")
			assert.Zero(t, s.bytes("/prep.r2/"))
		})
	}
}

func TestWhatAJobKeptAsItWaitedGoesWithItThoughItTookSomethingElse(t *testing.T) {
	s := newSite(t)
	s.run(plain("u"))
	s.run(plain("u.r2"))
	v := awaitingInput("v", "u")
	require.Empty(t, s.submit(s.Janitor, v))
	s.rm("u")
	v.Sources.Artifacts = map[string]string{"u": "gs://data/" + protocol.ArtifactPrefix("u.r2", 1)}
	s.run(v)
	s.rm("u.r2", "v")
	assert.Zero(t, s.bytes(""))
}

func TestAJobWithTheWholeBucketKeepsNothingThatCameAfterItsEnd(t *testing.T) {
	s := newSite(t)
	s.run(protocol.Submission{Job: spec.Job{ID: "sum", Mounts: map[string]string{"all": "gs://data"}}})
	s.run(plain("before"))
	s.now = s.now.Add(time.Minute)
	s.run(plain("after"))
	s.rm("before", "after")
	assert.EqualValues(t, 121, s.bytes("/before/"))
	assert.Zero(t, s.bytes("/after/"))
}

func TestARemovedJobHasDataWhileItsCodeIsKept(t *testing.T) {
	s := newSite(t)
	s.put(s.Data, code, 1000)
	s.run(withCode("a"))
	s.run(withCode("b"))
	expect := func(keeper string, withData int) {
		got, err := s.CodeKeptFor(t.Context(), code)
		require.NoError(t, err)
		assert.Equal(t, keeper, got)
		left, err := s.WithData(t.Context(), []job.Base{*s.read("a")})
		require.NoError(t, err)
		assert.Len(t, left, withData)
	}
	s.rm("a")
	expect("b", 1)
	s.rm("b")
	expect("", 0)
}

func TestNothingStaysForAJobThatCameDuringTheRemoval(t *testing.T) {
	s := newSite(t)
	a := s.run(plain("a"))
	a.Data.RemovedAt = s.Now() // A removal has condemned it, and died.
	s.save(protocol.RecordName(a.Key()), a)
	late := withInput("late", "a")
	why := s.submit(s.Janitor, late)
	require.NotEmpty(t, why)

	s.rm("a")
	require.NotZero(t, s.bytes("/a/"), "without a record, it may be one that came in time")
	refused := job.Decide(job.NewRecord(late), job.Observation{News: job.News{Removed: why}}, s.Now(), job.DefaultPolicy(placement.WholeMarket())).Record
	s.save(protocol.RecordName(refused.Key()), refused)
	s.sweepAfter(2 * time.Hour)
	assert.Zero(t, s.bytes("/a/"))
}
