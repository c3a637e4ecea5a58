package array

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// laneStory is a lane whose VMs come and go.
type laneStory struct {
	job.Record
	now time.Time
}

func newLane(budget spec.USD, lane protocol.Lane) *laneStory {
	s := &laneStory{now: began, Record: job.NewRecord(protocol.Submission{
		Kind: protocol.KindLane, WorksFor: "sweep", PublishedAt: began,
		Job: spec.Job{ID: "sweep.lane0", Budget: budget}, Membership: protocol.Membership{Lane: &lane},
	})}
	s.see(job.Sighting{})
	return s
}

func (s *laneStory) see(newest job.Sighting) {
	seen := job.Observation{Gate: job.GateOpen, Launches: map[job.LaunchID]job.Sighting{{Launch: s.LastLaunch}: newest}}
	s.Record = DecideLane(s.Record, nil, seen, s.now, testPolicy()).Record
}

// run has the newest VM run for some time, and go after a last report.
func (s *laneStory) run(d time.Duration, last protocol.Report) *laneStory {
	last.Attempt = s.Launch(s.LastLaunch).Order.Attempt
	s.see(job.Sighting{VM: job.VM{State: job.VMRunning}, Agent: &job.Agent{Claim: job.Claimed}})
	s.now = s.now.Add(d)
	s.see(job.Sighting{VM: job.VM{State: job.VMAbsent}, Remains: job.Absent, Agent: &job.Agent{Claim: job.Claimed, Report: last}})
	return s
}

func TestALaneLeavesItsArrayWhatWouldNotFinishATask(t *testing.T) {
	end := func(lane protocol.Lane, times protocol.TaskTimes) job.State {
		moved := protocol.Report{Phase: protocol.PhaseRunning, Ending: protocol.EndMoved, Tasks: protocol.LaneTasks{Times: times}}
		return newLane(30, lane).run(time.Hour, moved).State
	}
	assert.Equal(t, job.Provisioning, end(protocol.Lane{Slots: 1}, timed(1, 1)))
	assert.Equal(t, job.Failed, end(protocol.Lane{Slots: 1}, timed(1, 10)))
	assert.Equal(t, job.Failed, end(protocol.Lane{Slots: 1, Trial: true}, timed(3, 1)))
	assert.Equal(t, job.Provisioning, end(protocol.Lane{Slots: 1, Trial: true}, timed(1, 1)))
}

func TestALaneOutlastsTheTasksThatTakeItsVMsDown(t *testing.T) {
	lose := func(s *laneStory, report protocol.Report, times int) *laneStory {
		for range times {
			require.Equal(t, job.Provisioning, s.State)
			s.run(0, report)
		}
		return s
	}
	running := protocol.Report{Phase: protocol.PhaseRunning}
	s := lose(newLane(0, protocol.Lane{Slots: 1}), running, 4)
	assert.Equal(t, []int{1, 2, 3, 4}, s.Launch(5).Order.Lost)
	for range 3 {
		lose(s, protocol.Report{Phase: protocol.PhaseRunning, Progress: []protocol.Progress{{SafeAt: began}}}, 1)
		lose(s, running, 3)
	}
	assert.Equal(t, job.ReasonInfrastructure, lose(s, running, 5).Reason, "it gets past no task any more")
	assert.Equal(t, job.ReasonInfrastructure, lose(newLane(0, protocol.Lane{Slots: 1}), protocol.Report{Phase: protocol.PhasePreparing}, 4).Reason)
}
