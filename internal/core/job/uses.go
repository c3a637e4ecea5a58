package job

import (
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Code returns the object that holds the job's workdir, or "" if that is not among the data bucket's uploads.
func (r *Base) Code(dataBucket string) string {
	if uses := protocol.UsesAt(r.Job.Workdir, dataBucket); len(uses) == 1 && uses[0].Kind == protocol.Code {
		return uses[0].Prefix
	}
	return ""
}

// Uses returns the code, and the data of other jobs, that this job or a retry of it would read.
func (r *Base) Uses(dataBucket string) (uses []protocol.Use) {
	addresses := []string{r.Job.Workdir}
	for _, byName := range []map[string]string{r.Job.Inputs, r.Job.Mounts, r.Sources.Artifacts} {
		addresses = append(addresses, slices.Sorted(maps.Values(byName))...)
	}
	for _, address := range addresses {
		uses = append(uses, protocol.UsesAt(address, dataBucket)...)
	}
	uses = append(uses, r.TakenOver()...)
	// What a retry does not repeat is still shown as its own, and the rest goes on from the earlier snapshots.
	for _, earlier := range r.Retry.Earlier {
		for _, kind := range []protocol.DataKind{protocol.Logs, protocol.Snapshots, protocol.Artifacts} {
			uses = append(uses, protocol.Use{Job: earlier, Kind: kind})
		}
	}
	return uses
}

// WideUses returns the kinds of which the job has an address that spans every job's folder.
func (r *Base) WideUses(dataBucket string) (kinds []protocol.DataKind) {
	for _, byName := range []map[string]string{r.Job.Inputs, r.Job.Mounts} {
		for _, address := range slices.Sorted(maps.Values(byName)) {
			if url, err := spec.ParseObjectURL(address); err == nil && url.Bucket == dataBucket {
				kinds = append(kinds, protocol.KindsUnder(url.Name)...)
			}
		}
	}
	return kinds
}

// FromAfter returns what the job takes from those in its after, by the IDs that its file gives.
func (r *Base) FromAfter() (uses []protocol.Use) {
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

// MayBeGiven returns what of another job's data this one has yet to take. If it ended before it began, that is what its
// retry would be given.
func (r *Base) MayBeGiven(owner string) (uses []protocol.Use) {
	if r.Wait.Over && (!r.State.Final() || r.State == Succeeded || r.Begun()) {
		return nil
	}
	for _, use := range r.FromAfter() {
		switch {
		case protocol.OwnerOf(use.Job) == owner:
			uses = append(uses, use)
		case protocol.FamilyOf(use.Job) == protocol.FamilyOf(owner): // A retry may stand for the job that is named.
			uses = append(uses, protocol.Use{Job: owner, Kind: use.Kind})
		}
	}
	return uses
}

// UsesOf returns what of another job's data must stay for this one.
func (r *Base) UsesOf(owner *Base, dataBucket string) []protocol.Use {
	uses := slices.Concat(r.Uses(dataBucket), r.MayBeGiven(owner.ID))
	if r.Waiting() && slices.Contains(r.Job.After, r.Job.ResumeFrom) && protocol.OwnerOf(r.Job.ResumeFrom) != owner.ID {
		// It may have claimed snapshots that the awaited job took over, and not yet have them in its record.
		uses = append(uses, protocol.Use{Job: owner.ID, Kind: protocol.Snapshots})
	}
	// It cannot have read what came after its end. Keeping that too would stop every retain for good.
	if !r.State.Final() || !owner.SubmittedAt.After(r.FinishedAt) {
		for _, kind := range r.WideUses(dataBucket) {
			uses = append(uses, protocol.Use{Job: owner.ID, Kind: kind})
		}
	}
	return slices.DeleteFunc(uses, func(use protocol.Use) bool { return protocol.OwnerOf(use.Job) != owner.ID })
}

// TakenOver returns the snapshots of other jobs that this one started from.
func (r *Base) TakenOver() (uses []protocol.Use) {
	for _, snapshot := range slices.Concat(r.Sources.Snapshots, r.Retry.Snapshots) {
		if use, ok := protocol.UseOf(snapshot.Prefix); ok {
			uses = append(uses, use)
		}
	}
	return uses
}

// HandsOn reports whether a job that resumes from this one can still be given what this one took over.
// Once it is removed, that takes a job which waits for its snapshots.
func (r *Base) HandsOn() bool {
	return !r.Data.Removed() || slices.ContainsFunc(r.Data.Spared, func(spared protocol.Use) bool {
		return spared.Kind == protocol.Snapshots && spared.Prefix == ""
	})
}

// DoWithout takes note of data that is gone before the job has started. It drops the snapshots that were only there
// to fall back on. If the job cannot run without the rest, it says why.
func (r *Base) DoWithout(gone []protocol.Use, dataBucket string) (why string) {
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
