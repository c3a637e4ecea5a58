package controller

import (
	"context"

	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Standing is what a VM or a disk with the deployment's label is to the reaper.
type Standing string

// The standings.
const (
	// Owned is answered for by a job's record.
	Owned Standing = "owned"
	// Orphan has a name that this deployment makes, and no record that answers for it.
	Orphan Standing = "orphan"
	// Foreign has the label but not such a name, and is never touched.
	Foreign Standing = "foreign"
	// Unknown has a record that cannot be read, and so counts as owned.
	Unknown Standing = "unknown"
)

// Judge is the reaper's rule. Call it after the resource was listed, and after the control bucket has answered a
// listing: were the bucket missing, everything would look an orphan. The error says why a standing is Unknown.
func Judge(ctx context.Context, control store.Objects, deployment string, resource gce.Resource) (Standing, error) {
	return judge(deployment, resource, func(key protocol.Key) (store.Stored[job.Record], error) {
		return store.Load[job.Record](ctx, control, protocol.RecordName(key))
	})
}

func judge(deployment string, resource gce.Resource, read func(protocol.Key) (store.Stored[job.Record], error)) (Standing, error) {
	name, ok := protocol.ParseVMName(resource.Name)
	if !ok || name.Deployment != deployment {
		return Foreign, nil
	}
	record, err := read(name.Key)
	switch {
	case store.Ignore(err, store.ErrNotFound) != nil:
		//mutant:unreadable-record
		return Unknown, err // An unreadable record owns its VMs.
	case record.Value.Owns(name):
		return Owned, nil
	default:
		return Orphan, nil
	}
}

// Reapable reports whether the reaper would delete the resource if it is an orphan. An attached disk goes with its VM.
func Reapable(resource gce.Resource) bool { return !resource.Attached }

// Delete starts the deletion of a listed VM or disk.
func Delete(ctx context.Context, compute Compute, resource gce.Resource) error {
	ref := gce.Ref{Zone: resource.Zone, Name: resource.Name}
	if resource.Kind == gce.KindDisk {
		return compute.DeleteDisk(ctx, ref)
	}
	return compute.DeleteVM(ctx, ref)
}
