package formats

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

func golden[T records.Record](t *testing.T, name string) T {
	record, err := records.Decode(read(t, filepath.Join("testdata", name)))
	require.NoError(t, err)
	require.IsType(t, *new(T), record)
	return record.(T)
}

func TestAnOldRecordStillGivesItsResult(t *testing.T) {
	record := golden[*job.Record](t, "v1/record-finished.json")
	result, err := protocol.Encode(record.Status("loopback-mayfly-local-data", time.Time{}))
	require.NoError(t, err)
	assert.Subset(t, leaves(t, result), leaves(t, read(t, "testdata/v1/result.json")))
}

func TestAnOldRecordHasItsCosts(t *testing.T) {
	record := golden[*job.Record](t, "v1/record-finished.json")
	total := ledger.Tally([]ledger.Entry{record.Entry(placement.WholeMarket(), time.Time{})}, ledger.Query{Now: record.FinishedAt}).Total
	assert.InDelta(t, decode[job.Status](t, read(t, "testdata/v1/result.json")).CostUSD, total.USD, 0.0001)
	assert.Positive(t, total.Useful.USD)
	assert.Positive(t, total.BoundUSD, "that release did not note how a VM's end was known")
}

func TestAnOldMarkerStillNamesTheSameJob(t *testing.T) {
	old := golden[*job.Record](t, "v1/record-running.json")
	assert.Equal(t, old.Digest, job.NewRecord(decode[protocol.Submission](t, read(t, "testdata/v1/marker.json"))).Digest)
}

func TestAnOldRecordHasTheStatusThatItsReleaseShowed(t *testing.T) {
	statuses, err := filepath.Glob("testdata/statuses/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, statuses)
	for _, shown := range statuses {
		paths, err := filepath.Glob("testdata/v*/record-" + filepath.Base(shown))
		require.NoError(t, err)
		require.Len(t, paths, 1)
		rewritten, err := asRecord(read(t, paths[0]))
		require.NoError(t, err)
		for _, stored := range [][]byte{read(t, paths[0]), rewritten} {
			record, err := records.Decode(stored)
			require.NoError(t, err)
			status, err := protocol.Encode(record.Status("data", time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
			require.NoError(t, err)
			assert.Subset(t, leaves(t, status), leaves(t, read(t, shown)), shown)
		}
	}
}

func TestOldRecordsAndMarkersGetTheirKind(t *testing.T) {
	assert.Equal(t, protocol.KindJob, golden[*job.Record](t, "v3/record-group.json").Kind)
	assert.Equal(t, protocol.KindTask, golden[*array.Task](t, "v3/record-task.json").Kind)
	parent := golden[*array.Record](t, "v3/record-array.json")
	assert.Equal(t, protocol.KindArray, parent.Kind)
	assert.True(t, parent.Begun())

	marked := records.New(decode[protocol.Submission](t, read(t, "testdata/v3/marker-lane.json")))
	for _, lane := range []*job.Base{marked.Common(), &golden[*job.Record](t, "v3/record-lane.json").Base} {
		assert.Equal(t, protocol.KindLane, lane.Kind)
		assert.Equal(t, "sweep", lane.WorksFor)
	}
}

func TestAnOldRecordStillOwnsItsVMs(t *testing.T) {
	group := golden[*job.Record](t, "v3/record-group.json")
	require.NotEmpty(t, group.Launches)
	for _, l := range group.Launches {
		name, made := protocol.ParseVMName(fmt.Sprintf("mf-main-%s-%d-%d", group.Key(), l.Number, l.Rank))
		require.True(t, made)
		assert.Equal(t, l.ID(), group.Named(name).ID())
	}
}

func TestAnOldLaunchKeepsItsPurpose(t *testing.T) {
	record, err := records.Decode([]byte(`{"version":2,"id":"a","launches":[{"number":1},{"number":2,"for_move":true},
		{"number":3,"for_move":true,"scout":true},{"number":4,"for_move":true,"scout":true,"first_look":true}]}`))
	require.NoError(t, err)
	for i, want := range []job.Purpose{job.ToRun, job.ToMove, job.ToProbe, job.ToProbeFirst} {
		assert.Equal(t, want, record.(*job.Record).Launches[i].Purpose)
	}
}

func TestAnOldLanesMarksBecomeItsProgress(t *testing.T) {
	const report = `{"version":1,"attempt":1,"restored":"progress-1-1","snapshots":[
		{"prefix":"","path":"progress-2-1","bytes":7,"saved_at":"2026-12-26T10:05:00Z","written_at":"2026-12-26T10:00:00Z"}]}`
	lane, err := records.Decode([]byte(`{"version":3,"id":"a.lane0","lane":{"array":"a"},"attempts":[{"number":1,"report":` + report + `}]}`))
	require.NoError(t, err)
	want := protocol.Report{Version: 1, Attempt: 1, Progress: []protocol.Progress{{SafeAt: time.Date(2026, 12, 26, 10, 0, 0, 0, time.UTC), Bytes: 7}}}
	assert.Equal(t, want, lane.Common().Attempts[0].Report)
	assert.Equal(t, want, decode[protocol.Report](t, []byte(report)), "as an agent that still runs writes it")
}
