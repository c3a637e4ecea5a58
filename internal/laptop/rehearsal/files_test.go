package rehearsal

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var savedAt = time.Unix(1000, 0)

// readyJob saved step-10, resumed from it, and lost nothing.
func readyJob() Evidence {
	return Evidence{
		Status: job.Status{ID: "job", State: job.Succeeded, Attempts: []job.AttemptStatus{
			{Outcome: new(job.OutcomePreempted)}, {Restored: new("step-10")},
		}},
		Snapshots: [2][]protocol.Snapshot{{snapshot(1, 1, "step-10")}, {snapshot(2, 1, "step-20")}},
		Nodes:     []NodeFiles{{Written: map[Place]File{}, Found: map[Place]File{}}},
	}
}

func TestWhatALostFileMeans(t *testing.T) {
	const before, after = -time.Second, time.Second
	for name, c := range map[string]struct {
		place  Place
		age    time.Duration
		keep   spec.Keep
		ready  Answer
		advice string
	}{
		"in the working directory":   {Place{WorkDir, "state.db"}, after, "", Unknown, "the keys checkpoint and output"},
		"an unfinished save":         {Place{CheckpointDir, "step-20/model"}, after, "", Yes, ""},
		"a result that is made anew": {Place{OutputDir, "part-11"}, after, "", Yes, ""},
		"a result that is not":       {Place{OutputDir, "part-1"}, before, "", Unknown, "part-1 is older than the restored checkpoint"},
		"an older checkpoint":        {Place{CheckpointDir, "step-5/model"}, before, "", Unknown, "--finish"},
		"one that is not kept":       {Place{CheckpointDir, "step-5/model"}, before, spec.KeepNewest, Yes, ""},
		"the best, which is kept":    {Place{CheckpointDir, "best/model"}, before, spec.KeepNewest, Unknown, "--finish"},
		"a part of the newest":       {Place{CheckpointDir, "step-10/model"}, before, spec.KeepNewest, Unknown, "--finish"},
		"one that was skipped":       {Place{CheckpointDir, "step-7/model"}, before, "", Yes, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := readyJob()
			e.Job.Keep, e.Snapshots[0][0].Skipped = c.keep, []string{"step-7"}
			e.Nodes[0].Written[c.place] = File{Modified: savedAt.Add(c.age)}
			report := Judge(e)
			assert.Equal(t, c.ready, report.Ready)
			require.Len(t, report.LostFiles, 1)
			assert.Equal(t, Missing, report.LostFiles[0].Change)
			assert.Equal(t, c.ready == Yes, report.Files.Answer == Yes)
			assert.Contains(t, strings.Join(report.Advice, "\n"), c.advice)
		})
	}
}

func TestAFileIsFoundOnlyWithItsContent(t *testing.T) {
	e := readyJob()
	same, older, private := Place{WorkDir, "same"}, Place{WorkDir, "older"}, Place{WorkDir, "private"}
	e.Nodes = append(e.Nodes, NodeFiles{
		Written: map[Place]File{same: {Size: 1, Sum: 7}, older: {Size: 1, Sum: 7}, private: {Size: 1}},
		Found:   map[Place]File{same: {Size: 1, Sum: 7, Modified: savedAt}, older: {Size: 1, Sum: 8}, private: {Size: 1, Sum: 7}},
	})
	assert.Equal(t, []LostFile{{Node: 1, Place: older, Change: Older, Why: "the working directory is not saved"}}, Judge(e).LostFiles)
}

func TestFilesThatWereNotSeenAreNeitherLostNorKept(t *testing.T) {
	e := readyJob()
	e.Nodes[0] = NodeFiles{Written: map[Place]File{{WorkDir, "a"}: {}}, Trouble: "permission denied"}
	report := Judge(e)
	assert.Equal(t, Finding{Unknown, "permission denied"}, report.Files)
	assert.Empty(t, report.LostFiles)
	assert.Equal(t, Unknown, report.Ready)
}
