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
func stage(id string) Record {
	r := NewRecord(protocol.Submission{Job: spec.Job{ID: id, After: []string{"prepare"}}, Sources: fromPrepare})
	r.State, r.CancelRequested, r.Wait.Over = Cancelled, true, true
	return r
}

func retryOf(t *testing.T, r Record, fresh bool) Record {
	submission, err := r.Retried(spec.Reference{Fresh: fresh}, placement.Market{Catalog: placement.Builtin()}, time.Time{}, time.Time{})
	require.NoError(t, err)
	return NewRecord(submission)
}

func TestOnlyARetryThatContinuesKeepsItsInputs(t *testing.T) {
	r := stage("train")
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
