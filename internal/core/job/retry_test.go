package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var (
	fromPrepare  = protocol.Sources{Artifacts: map[string]string{"prepare": "gs://b/artifacts/prepare/1/"}, Snapshots: []protocol.Snapshot{{Prefix: "base", Path: "base"}}}
	ownSave      = protocol.Snapshot{Prefix: "own", Path: "own"}
	savedAndDied = protocol.Report{Phase: protocol.PhaseRunning, Ending: protocol.EndFailed, Snapshots: []protocol.Snapshot{ownSave}}
)

// stage is a cancelled job whose wait for prepare was over.
func stage(id string, count int) Record {
	r := NewRecord(protocol.Submission{Job: spec.Job{ID: id, Count: count, After: []string{"prepare"}}, Sources: fromPrepare})
	r.State, r.CancelRequested, r.Wait.Over = Cancelled, true, true
	return r
}

func retryOf(t *testing.T, r Record, fresh bool) Record {
	submission, err := r.Retried(spec.Reference{Fresh: fresh}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
	require.NoError(t, err)
	return NewRecord(submission)
}

func TestOnlyARetryThatContinuesKeepsItsInputs(t *testing.T) {
	r := stage("train", 0)
	unbegun := retryOf(t, r, false)
	assert.True(t, unbegun.Waiting())
	assert.Empty(t, unbegun.Retry.Snapshots, "they would come before those of a newer resume_from")

	r.Attempts = []Attempt{{Number: 1, Outcome: OutcomeFailed, Report: savedAndDied}}
	assert.True(t, new(retryOf(t, r, true)).Waiting())
	second := retryOf(t, r, false)
	second.State = Cancelled
	third := retryOf(t, second, false)
	assert.False(t, third.Waiting(), "the second never began, but the first did")
	assert.Equal(t, fromPrepare, third.Sources)
	assert.Equal(t, ownSave, third.Snapshots()[0])
}

func TestARetryThatWaitsAnewDropsWhatItsAfterGave(t *testing.T) {
	r := stage("train", 2)
	r.Job.Inputs, r.Job.ResumeFrom = map[string]string{"a": "job:prepare", "b": "job:other"}, "prepare"
	r.Sources.Artifacts = map[string]string{"prepare": "gs://b/artifacts/prepare/1/", "other": "gs://b/artifacts/other/1/"}
	r.Array.Lanes = []Lane{{}}
	onlyOther := protocol.Sources{Artifacts: map[string]string{"other": "gs://b/artifacts/other/1/"}}
	assert.Equal(t, onlyOther, retryOf(t, r, true).Sources)
	assert.Len(t, retryOf(t, r, false).Sources.Artifacts, 2)

	task := r.TaskRecord(1, nil, time.Time{})
	submission, err := task.RetriedTask(&r, nil, spec.Reference{Fresh: true}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
	require.NoError(t, err)
	assert.Equal(t, onlyOther, submission.Sources)
}

func TestAnArrayWasBegunIfATaskWas(t *testing.T) {
	r := stage("sweep", 4)
	r.Array = Array{Lanes: []Lane{{}}, NoneBegun: true}
	assert.True(t, new(retryOf(t, r, false)).Waiting())
	r.Array.NoneBegun = false
	assert.False(t, new(retryOf(t, r, false)).Waiting())
}

func TestTheRetryOfATaskHasItsArraysContext(t *testing.T) {
	array := stage("sweep.r2", 4)
	retry := func(document *protocol.Task, fresh bool, earlier ...protocol.Task) *Record {
		task := array.TaskRecord(1, document, time.Time{})
		submission, err := task.RetriedTask(&array, earlier, spec.Reference{Fresh: fresh}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
		require.NoError(t, err)
		assert.Equal(t, fromPrepare, submission.Sources)
		assert.Equal(t, []string{"prepare"}, submission.Job.After)
		return new(NewRecord(submission))
	}
	assert.True(t, retry(nil, false).Waiting())

	ranBefore := protocol.Task{Attempts: []protocol.TaskAttempt{{Report: savedAndDied}}}
	continued := retry(nil, false, ranBefore)
	assert.False(t, continued.Waiting())
	assert.Equal(t, ownSave, continued.Snapshots()[0])

	ranAgain := protocol.Task{Inherited: []protocol.Snapshot{ownSave}, Attempts: ranBefore.Attempts}
	fresh := retry(&ranAgain, true, ranBefore)
	assert.True(t, fresh.Waiting())
	assert.Equal(t, fromPrepare.Snapshots, fresh.Snapshots())
}

func TestALaneOutlastsTheTasksThatTakeItsVMsDown(t *testing.T) {
	lose := func(s *story, report protocol.Report, times int) *story {
		for range times {
			require.Equal(t, Provisioning, s.Record.State)
			launch := s.Record.LastLaunch
			s.report(launch, report).vanish(launch, History{})
		}
		return s
	}
	lane := func() *story {
		s := newStory(t, spec.Job{})
		s.Record.Lane = &protocol.Lane{Slots: 1}
		return s
	}
	s := lose(lane(), running, 4)
	for range 3 {
		lose(s, protocol.Report{Phase: protocol.PhaseRunning, Snapshots: []protocol.Snapshot{{Path: "progress"}}}, 1)
		lose(s, running, 3)
	}
	assert.Equal(t, ReasonInfrastructure, lose(s, running, 5).Record.Reason, "it gets past no task any more")
	assert.Equal(t, ReasonInfrastructure, lose(lane(), protocol.Report{Phase: protocol.PhasePreparing}, 4).Record.Reason)
}
