package retention

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func TestWhatIsReferredToStaysUntilItsUserGoes(t *testing.T) {
	byAddress := func(j spec.Job) protocol.Submission {
		j.ID = "user"
		return protocol.Submission{Job: j}
	}
	for name, c := range map[string]struct {
		user protocol.Submission
		kept int64
	}{
		"nothing":               {plain("user"), 0},
		"inputs":                {withInput("user", "a"), 100},
		"resume_from":           {resuming("user", snapshotOf("a", 2)), 10},
		"a retry":               {protocol.Submission{Job: spec.Job{ID: "a.r2"}, Retry: protocol.Retry{Of: "a", Snapshots: []protocol.Snapshot{snapshotOf("a", 2), snapshotOf("a", 1)}}}, 20},
		"an input's address":    {byAddress(spec.Job{Inputs: map[string]string{"in": "gs://data/artifacts/a/1/model"}}), 100},
		"a mount":               {byAddress(spec.Job{Mounts: map[string]string{"in": "gs://data/checkpoints/a"}}), 20},
		"every job's artifacts": {byAddress(spec.Job{Inputs: map[string]string{"in": "gs://data/artifacts/"}}), 100},
		"every job's snapshots": {byAddress(spec.Job{Mounts: map[string]string{"in": "gs://data/checkpoints"}}), 20},
		"another bucket's":      {byAddress(spec.Job{Inputs: map[string]string{"in": "gs://other/artifacts/a/1/"}}), 0},
		"code among artifacts":  {byAddress(spec.Job{Workdir: "gs://data/artifacts/a/1/model"}), 100},
	} {
		for _, release := range []string{"this release", "an earlier release"} {
			t.Run(name+" under "+release, func(t *testing.T) {
				s := newSite(t)
				a := s.run(plain("a"))
				s.run(plain("ab"))
				if release == "this release" {
					s.sweepAfter(0)
					s.run(c.user)
				} else {
					s.succeeded(c.user)
				}
				s.rm("a")
				assert.Equal(t, c.kept, s.bytes("/a/"))
				plans, err := s.Plan(t.Context(), []job.Base{*a})
				require.NoError(t, err)
				assert.Zero(t, plans[0].Freed)
				if c.kept > 0 {
					assert.Equal(t, c.user.Job.ID, s.read("a").Data.Kept[0].For)
					assert.Equal(t, []Stay{{plans[0].Kept[0].Kind, c.kept, c.user.Job.ID}}, plans[0].Kept)
				}

				s.rm(c.user.Job.ID)
				assert.Equal(t, s.bytes("/ab/"), s.bytes(""))
				assert.EqualValues(t, 121, s.bytes("/ab/"))
				assert.Empty(t, s.read("a").Data.Kept)
			})
		}
	}
}

func TestAnArrayGoesWithItsTasksAndWithoutItsRetries(t *testing.T) {
	s := newSite(t)
	s.run(protocol.Submission{Job: spec.Job{ID: "s", Count: 2}})
	s.run(protocol.Submission{Job: spec.Job{ID: "s.r2", Count: 2}, Retry: protocol.Retry{Of: "s", Earlier: []string{"s"}}})
	for _, task := range []string{"s.0", "s.1", "s.r2.1"} {
		s.succeeded(plain(task))
	}
	s.run(plain("s.1.r2"))
	s.run(withInput("user", "s.1"))

	s.rm("s")
	assert.EqualValues(t, 121, s.bytes("/s.0/"), "its retry shows that task as its own")
	s.rm("s.r2")
	assert.Zero(t, s.bytes("/s.0/")+s.bytes("/s.r2.1/"))
	assert.EqualValues(t, 100, s.bytes("/s.1/"))
	assert.EqualValues(t, 121, s.bytes("/s.1.r2/"))

	_, err := s.Removable(t.Context(), "s.1")
	assert.ErrorContains(t, err, `only as a whole; name "s"`)
}

func TestAJobThatWaitsKeepsWhatItMayBeGiven(t *testing.T) {
	s := newSite(t)
	s.run(plain("a"))
	s.run(plain("a.r2"))
	waiter := protocol.Submission{Job: spec.Job{ID: "w", After: []string{"a", "slow"}, Inputs: map[string]string{"in": "job:a"}}}
	require.Empty(t, s.submit(s.Janitor, waiter))
	s.rm("a", "a.r2")
	assert.EqualValues(t, 200, s.bytes(""))

	waiter.Sources = withInput("w", "a").Sources
	assert.Empty(t, s.submit(s.Janitor, waiter))
	s.succeeded(waiter)
	s.sweepAfter(lookAgain + time.Minute)
	assert.EqualValues(t, 100, s.bytes("/a/"))
	assert.Zero(t, s.bytes("/a.r2/"), "it has not taken those after all")
}

func TestCodeGoesWithTheLastJobThatHasIt(t *testing.T) {
	s := newSite(t)
	s.put(s.Data, code, 1000)
	a, b := s.run(withCode("a")), s.run(withCode("b"))
	alone, err := s.Plan(t.Context(), []job.Base{*a})
	require.NoError(t, err)
	assert.Equal(t, []Plan{{"a", Bytes{0, 1, 20, 100}, []Stay{{protocol.Code, 1000, "b"}}}}, alone)
	both, err := s.Plan(t.Context(), []job.Base{*a, *b})
	require.NoError(t, err)
	assert.Equal(t, s.bytes(""), both[0].Freed.Plus(both[1].Freed).Total())

	s.rm("a")
	assert.EqualValues(t, 1000, s.bytes(code))
	s.rm("b")
	assert.Zero(t, s.bytes(""))
	assert.Contains(t, s.submit(s.Janitor, withCode("c")), "its code has been removed")
	s.put(s.Data, code, 1000)
	assert.Empty(t, s.submit(s.Janitor, withCode("d")))
}

// atEachCall runs a story again and again, with its hook firing one call later each time, until it no longer fires.
func atEachCall(t *testing.T, story func(s *site, fires func(call int) bool)) {
	for at, fired := 1, true; fired && !t.Failed(); at++ {
		fired = false
		story(newSite(t), func(call int) bool {
			fired = fired || call == at
			return call == at
		})
		require.True(t, fired || at > 2, "the story made next to no calls")
	}
}

func TestAJobThatComesDuringARemovalHasAllOrIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		user  protocol.Submission
		needs string
		bytes int64
	}{
		"artifacts": {withInput("user", "a"), "artifacts/a/", 100},
		"snapshots": {resuming("user", snapshotOf("a", 2)), snapshotOf("a", 2).Prefix, 10},
		"code":      {withCode("user"), code, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			var ran, told int
			for _, removalIsSlow := range []bool{true, false} {
				atEachCall(t, func(s *site, fires func(int) bool) {
					s.put(s.Data, code, 1000)
					s.run(withCode("a"))
					why := "it never came"
					slow := func(j Janitor) { require.NoError(t, j.Remove(t.Context(), protocol.KeyOf("a"))) }
					quick := func(j Janitor) { why = s.submit(j, c.user) }
					if !removalIsSlow {
						slow, quick = quick, slow
					}
					slow(s.watched(func(call int) error {
						if fires(call) {
							quick(s.Janitor)
						}
						return nil
					}))
					if why != "" {
						told++
						return
					}
					ran++
					assert.Equal(t, c.bytes, s.bytes(c.needs))
				})
			}
			assert.Greater(t, min(ran, told), 3)
		})
	}
}

func TestCodeThatIsUploadedAgainDuringItsRemovalStays(t *testing.T) {
	atEachCall(t, func(s *site, fires func(int) bool) {
		s.put(s.Data, code, 1000)
		s.run(withCode("a"))
		why := "it never came"
		require.NoError(t, s.watched(func(call int) error {
			if fires(call) {
				s.put(s.Data, code, 1000)
				why = s.submit(s.Janitor, withCode("b"))
				assert.Empty(t, why)
			}
			return nil
		}).Remove(t.Context(), protocol.KeyOf("a")))
		assert.Equal(t, why == "", s.bytes(code) == 1000)
	})
}

func TestTwoRemovalsAtOnceLeaveNothing(t *testing.T) {
	for _, order := range [][2]string{{"a", "user"}, {"user", "a"}} {
		atEachCall(t, func(s *site, fires func(int) bool) {
			s.put(s.Data, code, 1000)
			s.run(withCode("a"))
			user := withInput("user", "a")
			user.Job.Workdir = "gs://data/" + code
			s.run(user)
			require.NoError(t, s.watched(func(call int) error {
				if fires(call) {
					s.rm(order[1])
				}
				return nil
			}).Remove(t.Context(), protocol.KeyOf(order[0])))
			if s.read(order[1]).Data.Removed() {
				assert.Zero(t, s.bytes(""))
			}
		})
	}
}

func TestTheSweepFinishesARemovalWhoseHandlerDied(t *testing.T) {
	atEachCall(t, func(s *site, fires func(int) bool) {
		s.put(s.Data, code, 1000)
		s.run(plain("source"))
		a := withInput("a", "source")
		a.Job.Workdir = "gs://data/" + code
		s.run(a)
		s.rm("source")
		before, dead := s.bytes(""), false
		err := s.watched(func(call int) error {
			if dead = dead || fires(call); dead {
				return errors.New("killed")
			}
			return nil
		}).Remove(t.Context(), protocol.KeyOf("a"))
		assert.Equal(t, dead, err != nil)

		s.sweepAfter(secondTry + time.Minute)
		if s.read("a").Data.Removed() {
			assert.Zero(t, s.bytes(""))
		} else {
			assert.Equal(t, before, s.bytes(""))
		}
	})
}

func TestAUserThatCannotBeReadKeepsEverything(t *testing.T) {
	s := newSite(t)
	s.run(plain("a"))
	user := s.run(withInput("user", "a"))
	s.sweepAfter(0)
	s.save(protocol.RecordName(user.Key()), map[string]int{"version": 99})
	require.ErrorIs(t, s.Remove(t.Context(), protocol.KeyOf("a")), protocol.ErrTooNew)
	assert.EqualValues(t, 121, s.bytes("/a/"))
}

func TestARemovalThatStandsStillIsNeverLeftHalfDone(t *testing.T) {
	for stallAt := 1; stallAt < 8; stallAt++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t)
			s.run(plain("a"))
			s.sweepAfter(0)
			whole := s.bytes("/a/")
			handler := s.watched(func(call int) error {
				if call == stallAt {
					time.Sleep(2 * secondTry)
					s.sweepAfter(2 * secondTry)
				}
				if s.read("a").Data.Removed() && call > stallAt {
					return errors.New("the handler has died, and its message is lost")
				}
				return nil
			})
			_ = handler.Remove(t.Context(), protocol.KeyOf("a"))
			s.sweepAfter(2 * secondTry)
			if s.read("a").Data.Removed() {
				whole = 0
			}
			assert.Equal(t, whole, s.bytes("/a/"), "it stood still at call %d", stallAt)
		})
	}
}
