package machines

import (
	"context"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
)

// Observe looks at every launch that is not gone. A read that fails is logged and left unknown.
func (t *Tracker) Observe(ctx context.Context, record *job.Record) map[job.LaunchID]job.Sighting {
	seen := map[job.LaunchID]job.Sighting{}
	t.machines, t.lookedAt = map[job.LaunchID]provider.Machine{}, t.Now()
	var reads sync.WaitGroup
	for _, l := range record.Launches {
		if l.Gone {
			continue
		}
		reads.Go(func() {
			sighting, machine := t.sight(ctx, record, &l)
			t.mu.Lock()
			defer t.mu.Unlock()
			seen[l.ID()], t.machines[l.ID()] = sighting, machine
		})
	}
	reads.Wait()
	return seen
}

// sight reads the request, then the VM, then the rest. Each read is trusted only given the one before:
// a VM is missing only if its creation was already over, and lost only if no report came after.
func (t *Tracker) sight(ctx context.Context, record *job.Record, l *job.Launch) (job.Sighting, provider.Machine) {
	if agent, enough := t.withoutProvider(ctx, record, l); enough {
		return job.Sighting{Agent: agent, Unasked: true}, provider.Machine{}
	}
	ref, node := Ref(t.Deployment.Name, l), record.Node(l.ID())
	check := func(err error) {
		if err != nil {
			t.Log.Warn("read failed", "launch", l.Number, "error", err)
		}
	}
	s := job.Sighting{Creation: t.creations[l.ID()]}
	var handle string
	if !l.Answered && !s.Creation.Done {
		handle = l.Handle
	}
	//mutant:read-vm
	creation, machine, err := t.Provider.Observe(ctx, ref, handle)
	check(err)
	s.VM = machine.VM
	if handle != "" {
		s.Creation = creation
	}

	var reads sync.WaitGroup
	if t.needsHistory(record, l, s.VM) {
		reads.Go(func() {
			var err error
			s.History, s.Remains, err = t.Provider.Aftermath(ctx, ref, machine.State)
			check(err)
		})
	}
	//mutant:read-agent
	s.Agent, err = t.readAgent(ctx, node, l.Claim, isEnding(s.VM))
	check(err)
	reads.Wait()
	if s.Crashed() {
		// It was the history that told of the end, and the agent may have reported while that was read.
		s.Agent, err = t.readAgent(ctx, node, l.Claim, true)
		check(err)
	}
	return s, machine
}

func isEnding(vm job.VM) bool {
	return vm.State == job.VMStopping || vm.State == job.VMStopped || vm.State == job.VMAbsent
}

// needsHistory spares the reads that can tell nothing new. Compute charges a quota that cannot be raised for each
// operation of the zone that such a read passes over, and a VM that stops is looked at every few seconds.
func (t *Tracker) needsHistory(record *job.Record, l *job.Launch, vm job.VM) bool {
	switch {
	case l.ID() == t.Suspect, vm.Repairing, vm.State == job.VMStopped, vm.State == job.VMAbsent:
		return true
	case vm.State == job.VMStopping:
		// Its host may still fail, which a system event or else the sweep then finds.
		return t.Hinted == job.LaunchID{} || !record.EndIsExplained(l)
	default:
		return l.Retired != ""
	}
}

// withoutProvider returns what is known of a VM that the visit is not about, and reports whether that is enough.
// To ask the provider about every VM at each event would use up the project's quota of reads.
func (t *Tracker) withoutProvider(ctx context.Context, record *job.Record, l *job.Launch) (agent *job.Agent, enough bool) {
	none := job.LaunchID{}
	if t.Hinted != none && t.Hinted != l.ID() && record.OnlyAwaitsDelete(l) {
		return &job.Agent{Claim: l.Claim}, true // Each delete that fails is a hint about its own VM.
	}
	// Nodes that come or go together are all looked at, as the record takes only one write a second.
	if t.Focus == none || t.Focus == l.ID() || (l.Changing() && record.At(t.Focus).Changing()) {
		return nil, false
	}
	agent, err := t.readAgent(ctx, record.Node(l.ID()), l.Claim, false)
	if err != nil || (agent.Claim == job.Claimed && l.StartedAt.IsZero()) {
		return nil, false // Only the provider can say since when its VM has billed.
	}
	return agent, agent.Report.Ending == "" || !record.Awaits(l, agent.Report.Attempt)
}
