package job

import (
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/spec"
)

// Code returns the object that holds the job's workdir, or "" if that is not among the data bucket's uploads.
func (r *Record) Code(dataBucket string) string {
	if use, ok := addressed(r.Job.Workdir, dataBucket); ok && use.Kind == protocol.Code {
		return use.Prefix
	}
	return ""
}

func addressed(address, dataBucket string) (protocol.Use, bool) {
	url, err := spec.ParseObjectURL(address)
	if err != nil || url.Bucket != dataBucket {
		return protocol.Use{}, false
	}
	return protocol.UseOf(url.Name)
}

// Uses returns the code, and the data of other jobs, that this job or a retry of it would read.
func (r *Record) Uses(dataBucket string) (uses []protocol.Use) {
	addresses := []string{r.Job.Workdir}
	for _, byName := range []map[string]string{r.Job.Inputs, r.Job.Mounts, r.Sources.Artifacts} {
		addresses = append(addresses, slices.Sorted(maps.Values(byName))...)
	}
	for _, address := range addresses {
		if use, ok := addressed(address, dataBucket); ok {
			uses = append(uses, use)
		} else if arrays, ok := protocol.AddressedArrays(address); ok {
			for _, array := range arrays {
				uses = append(uses, protocol.Use{Job: array, Kind: protocol.Artifacts})
			}
		}
	}
	for _, snapshot := range slices.Concat(r.Sources.Snapshots, r.Retry.Snapshots) {
		if use, ok := protocol.UseOf(snapshot.Prefix); ok {
			uses = append(uses, use)
		}
	}
	// The tasks that an array's retry does not repeat are still shown as its own, and the rest go on from their snapshots.
	for _, array := range r.Retry.Earlier {
		for _, kind := range []protocol.DataKind{protocol.Logs, protocol.Snapshots, protocol.Artifacts} {
			uses = append(uses, protocol.Use{Job: array, Kind: kind})
		}
	}
	return uses
}

// Awaited returns what the job is to take from those in its after, for as long as it has not taken it.
func (r *Record) Awaited() (uses []protocol.Use) {
	if r.Wait.Over {
		return nil
	}
	for _, id := range r.Job.SourceJobs() {
		if slices.Contains(r.Job.After, id) {
			uses = append(uses, protocol.Use{Job: id, Kind: protocol.Artifacts})
		}
	}
	if slices.Contains(r.Job.After, r.Job.ResumeFrom) {
		uses = append(uses, protocol.Use{Job: r.Job.ResumeFrom, Kind: protocol.Snapshots})
	}
	return uses
}

// UsesOf returns what of another job's data must stay for this one.
func (r *Record) UsesOf(owner, dataBucket string) []protocol.Use {
	uses := r.Uses(dataBucket)
	for _, awaited := range r.Awaited() {
		// At any moment a job that waits may be handed a retry's artifacts, or snapshots that the other job took over.
		if r.Waiting() && (awaited.Kind == protocol.Snapshots || protocol.FamilyOf(awaited.Job) == protocol.FamilyOf(owner)) {
			awaited.Job = owner
		}
		uses = append(uses, awaited)
	}
	return slices.DeleteFunc(uses, func(use protocol.Use) bool { return protocol.OwnerOf(use.Job) != owner })
}

// DoWithout takes note of data that is gone before the job has started. It drops the snapshots that were only there
// to fall back on. If the job cannot run without the rest, it says why.
func (r *Record) DoWithout(gone []protocol.Use, dataBucket string) (why string) {
	isGone := func(s protocol.Snapshot) bool {
		return slices.ContainsFunc(gone, func(use protocol.Use) bool { return use.Prefix == s.Prefix })
	}
	for _, snapshots := range []*[]protocol.Snapshot{&r.Sources.Snapshots, &r.Retry.Snapshots} {
		if all := *snapshots; len(all) > 1 {
			*snapshots = slices.Concat(all[:1], slices.DeleteFunc(slices.Clone(all[1:]), isGone))
		}
	}
	for _, use := range r.Uses(dataBucket) {
		switch {
		case !slices.Contains(gone, use):
		case use.Kind == protocol.Code:
			return "its code has been removed with the last job that had it; upload it for a new job"
		default:
			return "it needs " + string(use.Kind) + " of job " + use.Job + ", which have been removed"
		}
	}
	return ""
}

// failForRemovedData ends a new job before anything of it has begun.
func (d *decider) failForRemovedData() {
	if d.seen.Removed != "" && !d.State.Final() {
		d.finish(Failed, ReasonDependency, d.seen.Removed)
		d.Array.Undone = d.Retry.Only
	}
}
