package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var soldOut = Refusal{Kind: RefusedStockout, Message: "sold out"}

func TestTimeAtTheGateIsNotTimeSpentSearching(t *testing.T) {
	for gate, said := range map[Gate]string{GatePaused: "is paused", GateUnknown: "could not be read"} {
		s := newStory(t, spec.Job{Regions: []string{"us-east5"}}).refuse(soldOut)
		s.gate = gate
		s.decide().after(2 * s.policy.CapacityWait).expect(Queued)
		assert.Contains(t, s.Record.Message, said)
		assert.Equal(t, gate == GateUnknown, len(s.Alerts) > 0, "only a hold that nobody ordered is an alert")

		s.gate = GateOpen
		s.decide().expect(Provisioning, act(ActCreate, 2)).refuse(soldOut).expect(Queued, act(ActSleep, 0))
		s.after(s.policy.CapacityWait).refuse(soldOut)
		assert.Equal(t, ReasonNoCapacity, s.Record.Reason, "the wait runs down again")
	}
}

func TestAPauseStopsTheSearchBetweenZones(t *testing.T) {
	s := newStory(t, spec.Job{})
	s.gate = GatePaused
	s.refuse(soldOut).expect(Queued)
	s.cancel = true
	s.decide().expect(Cancelled, act(ActAnnounce, 0))
}

func TestAJobThatHasStartedIgnoresAPause(t *testing.T) {
	s := newStory(t, spec.Job{})
	s.gate = GatePaused
	s.report(1, running).expect(Running)
	s.vanish(1, History{PreemptedAt: s.now}).expect(Provisioning, act(ActCreate, 2))
}

func TestAVMWithoutOurLabelIsNeverDeleted(t *testing.T) {
	s := newStory(t, spec.Job{}).report(1, running)
	s.report(1, protocol.Report{Ending: protocol.EndSucceeded}).expect(Succeeded, act(ActDeleteVM, 1))
	s.see(1, Sighting{VM: VM{Foreign: true}, Agent: s.world[LaunchID{Launch: 1}].Agent}).expect(Succeeded)
	assert.False(t, s.Record.Released, "it still bills")

	s = newStory(t, spec.Job{})
	s.see(1, Sighting{VM: VM{Foreign: true}, Agent: &Agent{}}).after(time.Hour).expect(Provisioning, act(ActVoid, 1))
	s.see(1, Sighting{VM: VM{Foreign: true}, Agent: &Agent{Claim: Voided}}).expect(Provisioning, act(ActCreate, 2))
	assert.False(t, s.Record.Owns(protocol.VMName{Launch: 1}), "a name that somebody else holds is given up")
}

func TestARetryHandsOnWhatItTookOver(t *testing.T) {
	saved := []protocol.Snapshot{{Prefix: "checkpoints/job/1/000001/", Path: "one"}}
	s := newStory(t, spec.Job{}).report(1, running).after(time.Minute)
	s.report(1, protocol.Report{Ending: protocol.EndTimedOut, Snapshots: saved, Ran: s.Record.Job.Timeout}).vanish(1, History{})
	spent := s.Record.Status("b", s.now).CostUSD
	require.Positive(t, spent)

	for _, id := range []string{"job.r2", "job.r3"} {
		submission, err := s.Record.Retried(spec.Reference{}, s.policy.Market, s.now, s.now)
		require.NoError(t, err)
		s.Record, s.world, s.cancel = NewRecord(submission), map[LaunchID]Sighting{}, false
		order := s.decide().Record.Launch(1).Order
		assert.Equal(t, id, s.Record.ID)
		assert.Equal(t, saved, order.Restore)
		assert.Equal(t, s.Record.Job.Timeout, order.TimeLeft)
		assert.InDelta(t, spent, s.Record.Status("b", s.now).CostUSD, 1e-9)
		s.cancel = true
		s.refuse(soldOut)
	}
}
