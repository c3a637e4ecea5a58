package rehearsal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
)

func snapshot(attempt, sequence int, path string) protocol.Snapshot {
	return protocol.Snapshot{Prefix: protocol.SnapshotPrefix("job", attempt, sequence), Path: path, Layout: "torch", WrittenAt: savedAt}
}

func amending(origin protocol.Snapshot, attempt, sequence int) protocol.Snapshot {
	s := snapshot(attempt, sequence, origin.Path)
	s.Amends = origin.Prefix
	return s
}

func settingsOnly(attempt, sequence int) protocol.Snapshot {
	s := snapshot(attempt, sequence, "")
	s.Layout = protocol.LayoutNone
	return s
}

func TestSettingsAloneAreNoCheckpoint(t *testing.T) {
	e := readyJob()
	e.Snapshots[0] = []protocol.Snapshot{settingsOnly(1, 1)}
	assert.Empty(t, e.Checkpoints(1))
	assert.Equal(t, No, Judge(e).Saved.Answer)
}

func TestAnAmendmentIsNoNewCheckpoint(t *testing.T) {
	e := readyJob()
	first := e.Snapshots[0][0]
	e.Snapshots[0] = append(e.Snapshots[0], amending(first, 1, 2))
	e.Snapshots[0][1].WrittenAt = savedAt.Add(10)
	e.Status.Attempts[0].Sigterm = &protocol.Sigterm{At: savedAt.Add(5)}
	e.Snapshots[1] = []protocol.Snapshot{amending(first, 2, 1)}
	assert.Len(t, e.Checkpoints(1), 1)
	assert.Empty(t, e.Checkpoints(2))
	assert.Equal(t, Exits, Judge(e).Sigterm.Answer)

	e.Snapshots[1] = append(e.Snapshots[1], snapshot(2, 2, "step-20"))
	assert.Equal(t, Yes, Judge(e).Resumed.Answer, "step-20 is the attempt's first checkpoint, though its second snapshot")

	e.Snapshots[1] = e.Snapshots[1][1:]
	assert.Equal(t, Unknown, Judge(e).Resumed.Answer, "the one that went unseen may have been step-10 again")
}

func TestAnUnverifiedFirstCheckpointIsNoFault(t *testing.T) {
	e := readyJob()
	e.Snapshots[0][0].Unverified = true
	report := Judge(e)
	assert.Equal(t, Yes, report.Ready)
	assert.Contains(t, report.Saved.Detail, "the later step-20 was verified")
	assert.Empty(t, report.Advice)

	e.Snapshots[1][0].Unverified = true
	report = Judge(e)
	assert.Equal(t, Yes, report.Ready)
	assert.Contains(t, strings.Join(report.Advice, "\n"), "Optional: nothing proved that step-10 was finished")
}

func TestACheckpointThatIsWrittenAgainShowsAFreshStart(t *testing.T) {
	e := readyJob()
	e.SavedAgain = "step-10"
	assert.Equal(t, No, Judge(e).Resumed.Answer, "though the first new snapshot is of step-20")

	e.Snapshots[0] = append(e.Snapshots[0], snapshot(1, 2, "last.pt"))
	assert.Equal(t, []string{"step-10"}, e.NumberedCheckpoints(), "a fixed name is always written again")
}
