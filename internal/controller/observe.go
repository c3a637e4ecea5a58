package controller

import (
	"context"
	"errors"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// observe looks at every launch that is not gone. A read that fails is logged and left unknown.
func (v *visit) observe(ctx context.Context) job.Observation {
	seen := job.Observation{BeganAt: v.Clock.Now(), Indexed: v.indexed, Gate: v.earlyGate, Drop: v.drop, Launches: map[job.Seat]job.Sighting{}}
	v.instances, v.lookedAt = map[job.Seat]gce.Instance{}, seen.BeganAt
	var mu sync.Mutex
	var reads sync.WaitGroup
	if v.earlyGate = job.GateUnknown; seen.Gate == job.GateUnknown && v.record.Gated() {
		reads.Go(func() { seen.Gate = v.readGate(ctx) })
	}
	if !v.record.State.Final() {
		reads.Go(func() { v.loadPrices(ctx) })
		if v.lessons == nil {
			reads.Go(func() { v.lessons = v.readLessons(ctx) })
		}
	}
	if seen.Ledger, v.ledger = v.ledger, nil; seen.Ledger == nil && v.record.Asking() {
		reads.Go(func() { seen.Ledger = v.readLedger(ctx) })
	}
	if v.record.Waiting() {
		reads.Go(func() { seen.Others = v.lookAtOthers(ctx) })
	}
	if v.record.IsArray() {
		reads.Go(func() { seen.Array = v.lookAtLanes(ctx) })
	}
	for _, l := range v.record.Launches {
		if l.Gone {
			continue
		}
		reads.Go(func() {
			sighting, instance := v.sight(ctx, &l)
			mu.Lock()
			defer mu.Unlock()
			seen.Launches[l.Seat()], v.instances[l.Seat()] = sighting, instance
		})
	}
	reads.Wait()
	seen.Lessons = v.lessons
	v.foundResumed = v.foundResumed || (v.record.Hold.Paused() && seen.Gate == job.GateOpen)
	if v.generation == store.IfAbsent {
		seen.Removed = v.removed
	}
	seen.Cancel = v.cancel || (v.controls != nil && v.controls.Cancels(v.record.SubmittedAt))
	return seen
}

// sight reads the operation, then the VM, then the rest. Each read is trusted only given the one before:
// a VM is missing only if its insert was already over, and lost only if no report came after.
func (v *visit) sight(ctx context.Context, l *job.Launch) (job.Sighting, gce.Instance) {
	ref := v.ref(l)
	check := func(err error) {
		if err != nil {
			v.log.Warn("read failed", "launch", l.Number, "error", err)
		}
	}
	if v.hinted != (job.Seat{}) && v.hinted != l.Seat() && v.record.OnlyAwaitsDelete(l) {
		// Each delete that fails is a hint about its own VM. If every such hint read all the others, the reads would grow with their square.
		return job.Sighting{Agent: &job.Agent{Claim: l.Claim}, Unasked: true}, gce.Instance{}
	}
	if agent, quiet := v.overhear(ctx, l); quiet {
		return job.Sighting{Agent: agent, Unasked: true}, gce.Instance{}
	}
	s := job.Sighting{Insert: v.inserts[l.Seat()]}
	if !l.Inserted && !s.Insert.Done && l.Operation != "" {
		var err error
		s.Insert, err = v.Compute.InsertOperation(ctx, l.Zone, l.Operation)
		check(err)
	}
	//mutant:read-vm
	instance, err := v.Compute.VM(ctx, ref)
	check(err)
	s.VM = instance.VM

	var reads sync.WaitGroup
	ending := s.VM.State == job.VMStopping || s.VM.State == job.VMStopped || s.VM.State == job.VMAbsent
	if ending || l.Retired != "" || l.Seat() == v.suspect {
		reads.Go(func() {
			var err error
			s.History, err = v.Compute.History(ctx, ref)
			s.History.Unread = err != nil
			check(err)
		})
	}
	if s.VM.State == job.VMAbsent {
		reads.Go(func() {
			var err error
			s.Disk, err = v.Compute.Disk(ctx, ref)
			check(err)
		})
	}
	//mutant:read-agent
	s.Agent, err = v.readAgent(ctx, l, ending)
	check(err)
	reads.Wait()
	return s, instance
}

// overhear reads only the agent of a node that the visit is not about, and reports whether that is enough. Each node of a
// group sends events, and to ask Compute about all at each would use up the project's quota. Only a visit about a node
// that is coming or going asks about the others that are, as the record takes one write a second.
func (v *visit) overhear(ctx context.Context, l *job.Launch) (agent *job.Agent, quiet bool) {
	if v.focus == (job.Seat{}) || v.focus == l.Seat() || (l.Changing() && v.record.At(v.focus).Changing()) {
		return nil, false
	}
	agent, err := v.readAgent(ctx, l, false)
	if err != nil || (agent.Claim == job.Claimed && l.StartedAt.IsZero()) {
		return nil, false // Only Compute can say since when its VM has billed.
	}
	return agent, agent.Report.Ending == "" || !v.record.Awaits(l, agent.Report.Attempt)
}

func (v *visit) readAgent(ctx context.Context, l *job.Launch, ending bool) (*job.Agent, error) {
	node := v.record.Node(l.Seat())
	agent := job.Agent{Claim: l.Claim}
	if l.Claim == job.Voided {
		return &agent, nil
	}
	var reads sync.WaitGroup
	var claimErr, reportErr, heartbeatErr error
	if l.Claim == job.Unclaimed {
		reads.Go(func() { agent.Claim, claimErr = v.readClaim(ctx, node) })
	}
	reads.Go(func() { agent.Report, _, reportErr = store.ReadJSON[protocol.Report](ctx, v.Data, node.ReportName()) })
	if ending {
		// The last heartbeat says how long a command ran that never got to report.
		agent.Heartbeat, _, heartbeatErr = store.ReadJSON[protocol.Heartbeat](ctx, v.Data, node.HeartbeatName())
	} else {
		var heartbeat store.Object
		heartbeat, heartbeatErr = v.Data.Stat(ctx, node.HeartbeatName())
		agent.HeardAt = heartbeat.Updated
	}
	reads.Wait()
	if errors.Is(reportErr, store.ErrTooLarge) {
		v.log.Warn("report ignored", "launch", l.Number, "error", reportErr)
	}
	if err := errors.Join(claimErr, unlessEmpty(reportErr), unlessEmpty(heartbeatErr)); err != nil {
		return nil, err
	}
	if agent.Claim == job.Unclaimed && agent.Report.Version > 0 {
		// The claim was read a moment too early: only its holder reports.
		agent.Claim = job.Claimed
	}
	return &agent, nil
}

// unlessEmpty takes an object that a job has overwritten with junk for one that says nothing, as it will never
// say more. One from a newer agent stays an error: it may well say "succeeded".
func unlessEmpty(err error) error {
	if errors.Is(err, store.ErrNotFound) || store.IsDamaged(err) {
		return nil
	}
	return err
}

func (v *visit) readClaim(ctx context.Context, node protocol.Node) (job.ClaimState, error) {
	claim, _, err := store.ReadJSON[protocol.Claim](ctx, v.Data, node.ClaimName())
	switch {
	case store.IsDamaged(err):
		return job.Claimed, nil
	case err != nil:
		return job.Unclaimed, store.Ignore(err, store.ErrNotFound)
	case claim.Void:
		return job.Voided, nil
	default:
		return job.Claimed, nil
	}
}
