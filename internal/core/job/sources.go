package job

import (
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Resolved returns the job as its VM gets it, with an address in the place of each job that its inputs name.
func (r *Record) Resolved() spec.Job {
	resolved := r.Job
	resolved.After = nil
	resolved.Inputs = maps.Clone(resolved.Inputs)
	for path, source := range resolved.Inputs {
		if id, ok := spec.SourceJob(source); ok {
			resolved.Inputs[path] = r.Sources.Artifacts[id]
		}
	}
	return resolved
}

// Devices says how the GPUs of a machine are divided for the job. It is zero if the command has them whole.
func (r *Record) Devices(machine placement.Machine) protocol.Devices {
	if devices := protocol.Divide(machine, r.Job.GPU, 1); devices.Profile != "" {
		return devices
	}
	return protocol.Devices{}
}

// AsAncestor returns the ancestors of a job that resumes from this one.
func (r *Base) AsAncestor() []protocol.Ancestor {
	all := append([]protocol.Ancestor{{JobID: r.ID, Checkpoint: r.Job.Checkpoint}}, r.Sources.Ancestors...)
	return all[:min(len(all), protocol.MostAncestors)]
}

// LiveNode returns the VM that saves the attempt under way, and whose report may be ahead of the record.
func (r *Record) LiveNode() (protocol.Node, bool) {
	a := r.lastAttempt()
	if a == nil || a.Outcome != "" {
		return protocol.Node{}, false
	}
	return r.Node(LaunchID{a.Launch, max(slices.IndexFunc(a.Parts, func(part Attempt) bool { return len(part.Report.Snapshots) > 0 }), 0)}), true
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
func (r *Base) Finishing() bool {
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
func (r *Base) ToResumeFrom() ([]protocol.Snapshot, error) {
	snapshots := r.Snapshots()
	switch a := r.lastAttempt(); {
	case r.State == Succeeded && a != nil && a.Report.Unsaved != "":
		return nil, spec.Problemf("resume_from: job %q succeeded, but its final state was not saved: %s", r.ID, a.Report.Unsaved)
	case r.State == Failed || r.State == Cancelled:
		snapshots = r.history().forRetry()
	}
	snapshots = slices.DeleteFunc(snapshots, func(s protocol.Snapshot) bool { return !s.IsCheckpoint() })
	if len(snapshots) == 0 {
		return nil, spec.Problemf("resume_from: job %q has no checkpoint; its state is %s", r.ID, r.State)
	}
	// An older one must not stand in for the last.
	if r.HasLost(snapshots[0]) {
		return nil, spec.Problemf("resume_from: the snapshots of job %q have been removed", r.ID)
	}
	snapshots = slices.DeleteFunc(snapshots, r.HasLost)
	return snapshots[:min(len(snapshots), protocol.KeptSnapshots)], nil
}
