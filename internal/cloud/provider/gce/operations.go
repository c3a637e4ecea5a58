package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
)

// insertOperation reads how an insert is getting on.
func (c *Client) insertOperation(ctx context.Context, zone, name string) (job.Creation, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	op, err := c.operations.Get(ctx, &computepb.GetZoneOperationRequest{Project: c.deployment.Project, Zone: zone, Operation: name})
	switch {
	case httpStatus(err) == http.StatusNotFound:
		return job.Creation{Forgotten: true}, nil
	case err != nil:
		return job.Creation{}, fmt.Errorf("read operation %s: %w", name, err)
	default:
		return insertOf(op), nil
	}
}

// Aftermath implements provider.Provider. What a VM can leave behind is its boot disk.
func (c *Client) Aftermath(ctx context.Context, ref provider.Ref, seen job.VMState) (job.History, job.Presence, error) {
	var disk job.Presence
	var diskErr error
	var reading sync.WaitGroup
	if seen == job.VMAbsent {
		reading.Go(func() { disk, diskErr = c.disk(ctx, ref) })
	}
	history, err := c.history(ctx, ref)
	history.Unread = err != nil
	reading.Wait()
	return history, disk, errors.Join(err, diskErr)
}

// history reads the operations on a VM. Once the VM is gone, only they tell a preemption from a loss.
func (c *Client) history(ctx context.Context, ref provider.Ref) (job.History, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var ops []*computepb.Operation
	for op, err := range c.operations.List(ctx, &computepb.ListZoneOperationsRequest{
		Project: c.deployment.Project, Zone: ref.Zone, Filter: new(fmt.Sprintf(`targetLink eq ".*/instances/%s"`, ref.Name)),
	}).All() {
		if err != nil {
			return job.History{}, fmt.Errorf("list the operations of %s: %w", ref.Name, err)
		}
		ops = append(ops, op)
	}
	return historyOf(ops), nil
}

// The system events that say more than that the VM has ended.
const (
	// runLimitDelete is that of maxRunDuration.
	runLimitDelete = "compute.instances.deferredDelete"
	hostError      = "compute.instances.hostError"
	maintenance    = "compute.instances.terminateOnHostMaintenance"
)

var causes = map[string]string{
	hostError:                          "the VM's host failed",
	maintenance:                        "the VM was stopped for host maintenance",
	"compute.instances.guestTerminate": "the VM powered itself off",
	runLimitDelete:                     "the VM reached Compute's run limit",
}

func historyOf(ops []*computepb.Operation) job.History {
	slices.SortStableFunc(ops, func(a, b *computepb.Operation) int {
		return parseTime(a.GetInsertTime()).Compare(parseTime(b.GetInsertTime()))
	})
	var h job.History
	for _, op := range ops {
		kind, ended := op.GetOperationType(), parseTime(op.GetEndTime())
		if h.Cause == "" {
			h.Cause = causes[kind]
		}
		if isDelete := kind == "delete" || kind == runLimitDelete; h.DownAt.IsZero() && (isDelete || causes[kind] != "") && !failed(op) {
			h.DownAt, h.Deleted = parseTime(op.GetInsertTime()), isDelete
		}
		switch {
		case kind == "compute.instances.preempted":
			h.PreemptedAt = parseTime(op.GetInsertTime())
		case kind == hostError:
			h.HostFailed = true
		case kind == maintenance:
			h.Maintenance = true
		case kind != "delete" && kind != runLimitDelete:
		case op.GetStatus() != computepb.Operation_DONE:
			h.Deleting = true
		case failed(op):
			h.DeleteError, h.DeleteFailedAt = failureText(op), ended
		case h.DeletedAt.IsZero():
			h.DeletedAt = ended
		}
	}
	return h
}
