package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func TestAnIdleStopIsNotRetriedAndKeepsItsCheckpoint(t *testing.T) {
	s := newStory(t, spec.Job{Idle: spec.Idle(10 * time.Minute), Retries: 3}).report(1, running).after(time.Minute)
	saved := []protocol.Snapshot{{Prefix: "checkpoints/job/1/000001/", Path: "last"}}
	s.report(1, protocol.Report{Ending: protocol.EndIdle, Snapshots: saved}).expect(Failed, act(ActDeleteVM, 1))
	status := s.Record.Status("b", s.now)
	assert.Equal(t, ReasonIdle, s.Record.Reason)
	assert.Equal(t, []Outcome{OutcomeStopped}, s.outcomes())
	assert.Equal(t, "last", status.Checkpoint.Path)
}

func TestTheHourBeforeADefaultStopIsNotUsefulTime(t *testing.T) {
	s := newStory(t, spec.Job{}).report(1, running)
	began := s.now
	s.now = began.Add(90 * time.Minute)
	s.report(1, protocol.Report{
		Phase: protocol.PhaseRunning, CommandAt: began, WrittenAt: s.now, Ending: protocol.EndIdle, Idle: spec.Duration(time.Hour),
		Snapshots: []protocol.Snapshot{{Prefix: "checkpoints/job/1/000001/", Path: "last", WrittenAt: s.now}},
	}).expect(Failed, act(ActDeleteVM, 1))
	assert.Contains(t, s.Record.Message, `printed nothing, for 1h; if it waits on purpose, give it "idle: never"`)
	assert.Contains(t, s.Record.Entry(placement.WholeMarket(), s.now).Launches[0].Spans, ledger.Span{Kind: ledger.Failed, Seconds: 3600})
}
