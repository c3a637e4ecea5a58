package job

import (
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Resolved returns the job as its VM gets it, with an address in the place of each job that its inputs name.
func (r *Record) Resolved() spec.Job {
	resolved := r.Job
	if resolved.After = nil; len(resolved.GPU) > 1 {
		resolved.GPU = nil // The first version of an assignment has no list, and says how many GPUs there are.
	}
	resolved.Inputs = maps.Clone(resolved.Inputs)
	for path, source := range resolved.Inputs {
		if id, ok := spec.SourceJob(source); ok {
			resolved.Inputs[path] = r.Sources.Artifacts[id]
		}
	}
	return resolved
}

// AsAncestor returns the ancestors of a job that resumes from this one.
func (r *Record) AsAncestor() []protocol.Ancestor {
	all := append([]protocol.Ancestor{{JobID: r.ID, Checkpoint: r.Job.Checkpoint}}, r.Sources.Ancestors...)
	return all[:min(len(all), protocol.MostAncestors)]
}

// LiveNode returns the VM that saves the attempt under way, and whose report may be ahead of the record.
func (r *Record) LiveNode() (protocol.Node, bool) {
	a := r.lastAttempt()
	if a == nil || a.Outcome != "" || r.IsTask() {
		return protocol.Node{}, false
	}
	return r.Node(Seat{a.Launch, max(slices.IndexFunc(a.Parts, func(part Attempt) bool { return len(part.Report.Snapshots) > 0 }), 0)}), true
}

// Given returns the record with the live VM's report, if there is one, in the place of what it last heard.
func (r *Record) Given(live protocol.Report) Record {
	view := *r
	if a := r.lastAttempt(); a != nil && a.Outcome == "" && a.Number == live.Attempt {
		view.Attempts = slices.Clone(r.Attempts)
		view.lastAttempt().Report = live
	}
	return view
}

// Finishing reports whether the command has exited 0, and the job has yet to be known to have stored all that it left.
func (r *Record) Finishing() bool {
	a := r.lastAttempt()
	if a == nil || a.Outcome != "" {
		return false
	}
	// No node of a group publishes before the command has succeeded on all.
	return a.publishing() || slices.ContainsFunc(a.Parts, func(part Attempt) bool { return part.publishing() })
}

func (a *Attempt) publishing() bool {
	return a.Report.Phase == protocol.PhasePublishing && (a.Report.Ending == "" || a.Report.Ending == protocol.EndSucceeded)
}

// ToResumeFrom returns the checkpoints that another job may start from, newest first. If there are none, the error is spec.Problems.
func (r *Record) ToResumeFrom() ([]protocol.Snapshot, error) {
	snapshots := r.Snapshots()
	switch a := r.lastAttempt(); {
	case r.State == Succeeded && a != nil && a.Report.Unsaved != "":
		return nil, problem("resume_from: job %q succeeded, but its final state was not saved: %s", r.ID, a.Report.Unsaved)
	case r.State == Failed || r.State == Cancelled:
		snapshots = r.history().forRetry()
	}
	snapshots = slices.DeleteFunc(snapshots, func(s protocol.Snapshot) bool { return !s.IsCheckpoint() })
	if len(snapshots) == 0 {
		return nil, problem("resume_from: job %q has no checkpoint; its state is %s", r.ID, r.State)
	}
	// An older one must not stand in for the last.
	if r.HasLost(snapshots[0]) {
		return nil, problem("resume_from: the snapshots of job %q have been removed", r.ID)
	}
	snapshots = slices.DeleteFunc(snapshots, r.HasLost)
	return snapshots[:min(len(snapshots), protocol.KeptSnapshots)], nil
}
