package machines

import (
	"context"
	"errors"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// readAgent reads what a VM's agent has written, given what is known of its claim.
func (t *Tracker) readAgent(ctx context.Context, node protocol.Node, claim job.ClaimState, ending bool) (*job.Agent, error) {
	agent := job.Agent{Claim: claim}
	if claim == job.Voided {
		return &agent, nil
	}
	var reads sync.WaitGroup
	var claimErr, reportErr, heartbeatErr error
	if claim == job.Unclaimed {
		reads.Go(func() { agent.Claim, claimErr = t.readClaim(ctx, node) })
	}
	reads.Go(func() { agent.Report, _, reportErr = store.ReadJSON[protocol.Report](ctx, t.Data, node.ReportName()) })
	if ending {
		// The last heartbeat says how long a command ran that never got to report.
		agent.Heartbeat, _, heartbeatErr = store.ReadJSON[protocol.Heartbeat](ctx, t.Data, node.HeartbeatName())
	} else {
		var heartbeat store.Object
		heartbeat, heartbeatErr = t.Data.Stat(ctx, node.HeartbeatName())
		agent.HeardAt = heartbeat.Updated
	}
	reads.Wait()
	if errors.Is(reportErr, store.ErrTooLarge) {
		t.Log.Warn("report ignored", "launch", node.Launch, "error", reportErr)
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

func (t *Tracker) readClaim(ctx context.Context, node protocol.Node) (job.ClaimState, error) {
	claim, _, err := store.ReadJSON[protocol.Claim](ctx, t.Data, node.ClaimName())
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
