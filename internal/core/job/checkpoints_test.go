package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func verified(name string) protocol.Snapshot { return protocol.Snapshot{Prefix: name, Path: name} }

func unverified(name string) protocol.Snapshot {
	return protocol.Snapshot{Prefix: name, Path: name, Unverified: true}
}

func settingsOnly(name string) protocol.Snapshot {
	return protocol.Snapshot{Prefix: name, Path: ".", Layout: protocol.LayoutNone, NoProgress: true}
}

func amended(s protocol.Snapshot, prefix string) protocol.Snapshot {
	s.Amends, s.Prefix = s.Origin(), prefix
	return s
}

func noProgress(s protocol.Snapshot) protocol.Snapshot {
	s.NoProgress = true
	return s
}

func prefixes(snapshots []protocol.Snapshot) (all []string) {
	for _, s := range snapshots {
		all = append(all, s.Prefix)
	}
	return all
}

func TestTheThreeKeptAreThreeCheckpoints(t *testing.T) {
	s := newStory(t, spec.Job{}).saveAndLoseVM(verified("c"), verified("b"), verified("a"))
	s.saveAndLoseVM(amended(verified("c"), "c2")).saveAndLoseVM(amended(verified("c"), "c3"))
	assert.Equal(t, []string{"c3", "b", "a"}, prefixes(s.restore()))

	s.saveAndLoseVM(settingsOnly("x")).saveAndLoseVM(settingsOnly("y"))
	assert.Equal(t, []string{"y", "c3", "b", "a"}, prefixes(s.restore()))
	assert.Len(t, s.Record.Checkpoints(), 3)
}

func TestSettingsAloneAreRestoredButAreNoCheckpoint(t *testing.T) {
	s := newStory(t, spec.Job{}).saveAndLoseVM(settingsOnly("x"))
	assert.Equal(t, []string{"x"}, prefixes(s.restore()))

	status := s.report(2, ran(s.restore(), "")).Record.Status("b", s.now)
	assert.Nil(t, status.Checkpoint)
	assert.Nil(t, status.Attempts[1].Restored)
	assert.NotContains(t, status.Message, "checkpoint")
	assert.Empty(t, s.Record.Checkpoints())
	assert.False(t, s.Record.hasSaved())
	_, err := s.Record.ToResumeFrom()
	assert.ErrorContains(t, err, "has no checkpoint")
}

func TestAnotherJobsCheckpointWithNewLogsIsStillNotTheJobsOwn(t *testing.T) {
	s := newStory(t, spec.Job{})
	s.Record.Sources.Snapshots = []protocol.Snapshot{verified("theirs")}
	assert.False(t, s.saveAndLoseVM(amended(verified("theirs"), "own")).Record.hasSaved())
}

func TestSnapshotsWithNothingNewHoldNoWork(t *testing.T) {
	for name, again := range map[string]func(restored protocol.Snapshot, now time.Time) protocol.Snapshot{
		"new results": func(restored protocol.Snapshot, _ time.Time) protocol.Snapshot { return amended(restored, "results") },
		"the same bytes": func(_ protocol.Snapshot, now time.Time) protocol.Snapshot {
			return protocol.Snapshot{Prefix: "same", WrittenAt: now, NoProgress: true}
		},
	} {
		s := newStory(t, dueIn(40))
		s.work(1, hours(3), 2)
		s.vanish(1, History{PreemptedAt: s.now})
		report := ran(s.restore(), "", again(s.restore()[0], s.now.Add(time.Hour)))
		report.CommandAt, report.Ran = s.now, hours(3)
		s.now = s.now.Add(3 * time.Hour)
		s.report(2, report)

		unsaved, _ := s.Record.unsaved(s.now)
		assert.Equal(t, 3*time.Hour, unsaved, name)
		assert.Equal(t, 3*time.Hour, s.Record.longestUnsaved(), name)
		assert.Equal(t, 8*time.Hour, s.Record.WorkLeft(), name)
		s.vanish(2, History{PreemptedAt: s.now})
		assert.Equal(t, new(3*3600.0), s.Record.Status("b", s.now).Attempts[1].Lost, name)
	}
}

func TestAStandbyOrderSaysWhatToFetch(t *testing.T) {
	saved, image := []protocol.Snapshot{verified("a")}, protocol.Image{ID: "abc"}
	s := newStory(t, spec.Job{}).report(1, protocol.Report{Phase: protocol.PhaseRunning, Noticed: true, Snapshots: saved, Image: image})
	s.expect(Running, act(ActCreate, 2))
	assert.Equal(t, protocol.Order{Sequence: 1, FetchAhead: true, Restore: saved, Image: image}, s.newest().Order)

	s = newStory(t, dueIn(12))
	report := s.work(1, hours(2.6), 1)
	require.Equal(t, ToMove, s.newest().Purpose)
	assert.Equal(t, protocol.Order{Sequence: 1, FetchAhead: true, Restore: report.Snapshots}, s.newest().Order)
}

func TestKeepNewestIsSuggestedOnceItSavesMoreThanAStart(t *testing.T) {
	hoard := func(gb int64) protocol.Snapshot {
		return protocol.Snapshot{Prefix: "a", Bytes: (gb + 1) * 1e9, SupersededBytes: gb * 1e9}
	}
	advice := func(s *story) *KeepAdvice { return s.Record.Status("b", s.now).KeepAdvice }
	assert.Nil(t, advice(newStory(t, spec.Job{}).saveAndLoseVM(hoard(200))))
	assert.Nil(t, advice(newStory(t, spec.Job{Keep: spec.KeepNewest}).saveAndLoseVM(hoard(900))))
	assumed := advice(newStory(t, spec.Job{}).saveAndLoseVM(hoard(900)))
	require.NotNil(t, assumed)
	assert.InDelta(t, 1800, assumed.Seconds, 0.01)
	assert.InDelta(t, 6.3262/2, assumed.USD, 0.01)

	s := newStory(t, spec.Job{}).saveAndLoseVM(hoard(99))
	report := ran(s.restore(), "")
	report.Start = protocol.Start{BootedAt: s.now.Add(time.Minute), Restore: spec.Duration(100 * time.Second)}
	measured := advice(s.report(2, report))
	require.NotNil(t, measured)
	assert.InDelta(t, 99, measured.Seconds, 0.01)
}
