package array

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

var (
	fromPrepare  = protocol.Sources{Artifacts: map[string]string{"prepare": "gs://b/artifacts/prepare/1/"}, Snapshots: []protocol.Snapshot{{Prefix: "base", Path: "base"}}}
	ownSave      = protocol.Snapshot{Prefix: "own", Path: "own"}
	savedAndDied = protocol.Report{Phase: protocol.PhaseRunning, Ending: protocol.EndFailed, Snapshots: []protocol.Snapshot{ownSave}}
)

// stage is a cancelled array whose wait for prepare was over.
func stage(id string, count int) Record {
	r := NewRecord(protocol.NewSubmission(spec.Job{ID: id, Count: count, After: []string{"prepare"}}, time.Time{}))
	r.Sources, r.State, r.CancelRequested, r.Wait.Over = fromPrepare, job.Cancelled, true, true
	return r
}

func retryOf(t *testing.T, r Record, fresh bool) Record {
	submission, err := r.Retried(spec.Reference{Fresh: fresh}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
	require.NoError(t, err)
	return NewRecord(submission)
}

func TestARetryThatWaitsAnewDropsWhatItsAfterGave(t *testing.T) {
	r := stage("train", 2)
	r.Job.Inputs, r.Job.ResumeFrom = map[string]string{"a": "job:prepare", "b": "job:other"}, "prepare"
	r.Sources.Artifacts = map[string]string{"prepare": "gs://b/artifacts/prepare/1/", "other": "gs://b/artifacts/other/1/"}
	r.ChildrenBegun = true
	onlyOther := protocol.Sources{Artifacts: map[string]string{"other": "gs://b/artifacts/other/1/"}}
	assert.Equal(t, onlyOther, retryOf(t, r, true).Sources)
	assert.Len(t, retryOf(t, r, false).Sources.Artifacts, 2)

	task := r.TaskRecord(1, nil, time.Time{})
	submission, err := task.Retried(&r, nil, spec.Reference{Fresh: true}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
	require.NoError(t, err)
	assert.Equal(t, onlyOther, submission.Sources)
}

func TestAnArrayWasBegunIfATaskWas(t *testing.T) {
	r := stage("sweep", 4)
	r.Lanes = []Lane{{}}
	assert.True(t, new(retryOf(t, r, false)).Waiting())
	r.ChildrenBegun = true
	assert.False(t, new(retryOf(t, r, false)).Waiting())
}

func TestTheRetryOfATaskHasItsArraysContext(t *testing.T) {
	array := stage("sweep.r2", 4)
	retry := func(document *protocol.Task, fresh bool, earlier ...protocol.Task) *job.Record {
		task := array.TaskRecord(1, document, time.Time{})
		submission, err := task.Retried(&array, earlier, spec.Reference{Fresh: fresh}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
		require.NoError(t, err)
		assert.Equal(t, fromPrepare, submission.Sources)
		assert.Equal(t, []string{"prepare"}, submission.Job.After)
		return new(job.NewRecord(submission))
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
