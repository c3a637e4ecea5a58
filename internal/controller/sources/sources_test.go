package sources

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/fixture"
)

func finderOn(bucket store.Objects) Finder {
	janitor := retention.Janitor{Reader: retention.Reader{Control: bucket, Data: bucket}}
	return Finder{Records: records.Reader{Control: bucket, Data: bucket}, Janitor: janitor, Now: time.Now}
}

func TestResumeFromUnderRedelivery(t *testing.T) {
	bucket := &fixture.Memory{}
	c := finderOn(bucket)
	put := func(name string, document any) {
		_, err := store.WriteJSON(t.Context(), bucket, name, document, store.Always)
		require.NoError(t, err)
	}
	saved := func(sequences ...int) protocol.Report {
		report := protocol.Report{Version: 1, Attempt: 1}
		for _, sequence := range sequences {
			report.Snapshots = append(report.Snapshots, protocol.Snapshot{Prefix: protocol.SnapshotPrefix("base", 1, sequence)})
		}
		return report
	}
	base := job.Record{Base: job.Base{Version: 1, ID: "base", State: job.Running, Attempts: []job.Attempt{{Number: 1, Launch: 1, Report: saved(1)}}}}
	put(protocol.RecordName(base.Key()), base)
	for _, sequence := range []int{1, 2} {
		put(protocol.HoldName(protocol.SnapshotPrefix("base", 1, sequence)), map[string]any{"version": 1, "state": "pruned"})
	}
	next := spec.Job{ID: "next", ResumeFrom: "base"}

	_, err := c.Resolve(t.Context(), next, "1")
	require.ErrorContains(t, err, "before it could be held")
	assert.NotErrorAs(t, err, new(spec.Problems), "it is delivered again, not refused")

	put(base.Node(job.LaunchID{Launch: 1}).ReportName(), saved(4, 3, 2))
	sources, err := c.Resolve(t.Context(), next, "1")
	require.NoError(t, err)
	assert.Equal(t, saved(4, 3).Snapshots, sources.Snapshots, "the report is ahead of the record")

	put(protocol.RejectionName("next", "2"), protocol.Rejection{})
	_, err = c.Resolve(t.Context(), next, "2")
	require.ErrorIs(t, err, ErrRefusedBefore)

	put(protocol.MarkerName(protocol.KeyOf("next")), protocol.Submission{Job: next, Sources: sources})
	put(base.Node(job.LaunchID{Launch: 1}).ReportName(), saved(5, 4, 3))
	_, err = c.Resolve(t.Context(), next, "1")
	require.NoError(t, err)
	_, err = bucket.Stat(t.Context(), protocol.HoldName(protocol.SnapshotPrefix("base", 1, 5)))
	assert.ErrorIs(t, err, store.ErrNotFound, "a job that is accepted holds nothing more")
}

func TestResumeFromAJobThatHasExitedGetsItsFinalState(t *testing.T) {
	bucket := &fixture.Memory{}
	c := finderOn(bucket)
	put := func(name string, document any) {
		_, err := store.WriteJSON(t.Context(), bucket, name, document, store.Always)
		require.NoError(t, err)
	}
	earlier, final := protocol.Snapshot{Prefix: protocol.SnapshotPrefix("base", 1, 1)}, protocol.Snapshot{Prefix: protocol.SnapshotPrefix("base", 1, 2)}
	report := protocol.Report{Version: 1, Attempt: 1, Phase: protocol.PhaseRunning, Snapshots: []protocol.Snapshot{earlier}}
	base := job.Record{Base: job.Base{Version: 1, ID: "base", State: job.Running, Attempts: []job.Attempt{{Number: 1, Launch: 1, Report: report}}}}
	put(protocol.RecordName(base.Key()), base)
	report.Phase = protocol.PhasePublishing
	put(base.Node(job.LaunchID{Launch: 1}).ReportName(), report)

	next := spec.Job{ID: "next", ResumeFrom: "base"}
	sources, err := c.Resolve(t.Context(), next, "1")
	require.NoError(t, err)
	assert.Empty(t, sources.Snapshots)
	record := job.NewRecord(protocol.Submission{Job: next, Sources: sources})
	assert.Equal(t, next.Digest(), record.Digest, "it is still the job that was submitted")
	decide := func() job.Record {
		others, err := c.Others(t.Context(), &record.Base)
		require.NoError(t, err)
		return job.Decide(record, job.Observation{Others: others}, time.Now(), job.DefaultPolicy(placement.NewMarket("us-west1"))).Record
	}
	assert.Equal(t, "waiting for base to succeed", decide().Message)

	base.State, base.Attempts[0].Outcome = job.Succeeded, job.OutcomeSucceeded
	base.Attempts[0].Report.Snapshots = []protocol.Snapshot{final, earlier}
	put(protocol.RecordName(base.Key()), base)
	assert.Equal(t, []protocol.Snapshot{final, earlier}, decide().Sources.Snapshots)

	base.Attempts[0].Report.Unsaved = "Storage was down"
	put(protocol.RecordName(base.Key()), base)
	assert.Equal(t, job.ReasonDependency, decide().Reason)
	_, err = c.Resolve(t.Context(), next, "2")
	require.ErrorAs(t, err, new(spec.Problems))
	assert.ErrorContains(t, err, "its final state was not saved: Storage was down")
}
