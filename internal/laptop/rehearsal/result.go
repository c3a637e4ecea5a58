package rehearsal

import (
	"cmp"
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
)

// Run is a job that was run to its end.
type Run struct {
	Status job.Status
	// Artifacts holds them by path.
	Artifacts map[string]Artifact
}

// Artifact is what Storage knows of one.
type Artifact struct {
	Size   int64
	CRC32C uint32
}

// Difference is an artifact that the preempted run did not publish as the undisturbed one did.
type Difference struct {
	Path   string `json:"path"`
	Change Change `json:"change"`
	// Varies is whether two undisturbed runs differ in it too.
	Varies Answer `json:"varies"`
}

func (r Run) succeeded() bool { return r.Status.State == job.Succeeded }

// WantsUndisturbedRun reports whether one more would tell anything. The second is to see whether the job repeats itself at all.
func (e Evidence) WantsUndisturbedRun() bool {
	switch len(e.Runs) {
	case 1:
		return e.Preempted() && (e.Status.State == job.Succeeded || e.Status.State == job.Failed)
	case 2:
		return e.Runs[0].succeeded() && e.Runs[1].succeeded() && !maps.Equal(e.Runs[0].Artifacts, e.Runs[1].Artifacts)
	default:
		return false
	}
}

// noArtifacts reports whether both runs succeeded, and left nothing to compare.
func (e Evidence) noArtifacts() bool {
	return len(e.Runs) > 1 && !slices.ContainsFunc(e.Runs, func(r Run) bool { return !r.succeeded() || len(r.Artifacts) > 0 })
}

func (r *Report) judgeResult(e Evidence) Finding {
	switch {
	case e.Runs == nil:
		return found(Unknown, "--finish compares the artifacts with an undisturbed run's")
	case len(e.Runs) == 1:
		return found(Unknown, "the job did not run through a preemption to its end")
	}
	for _, run := range e.Runs[1:] {
		r.Undisturbed = append(r.Undisturbed, run.Status.ID)
	}
	preempted, undisturbed := e.Runs[0], e.Runs[1]
	switch {
	case !undisturbed.succeeded():
		return found(Unknown, "the undisturbed run did not succeed: %s", undisturbed.Status.Message)
	case !preempted.succeeded():
		return found(No, "the job failed after the preemption, and succeeded undisturbed")
	case e.noArtifacts():
		return found(Unknown, "neither run left anything in $MAYFLY_OUTPUT_DIR to compare")
	}
	r.Differences = differences(preempted, undisturbed)
	if len(r.Differences) == 0 {
		return found(Yes, "an undisturbed run published the same bytes, in %s", show.Counted(len(preempted.Artifacts), "artifact"))
	}
	if len(e.Runs) < 3 || !e.Runs[2].succeeded() {
		return found(Unknown, "an undisturbed run differs in %s, and a second did not succeed, so that may be chance", show.Counted(len(r.Differences), "artifact"))
	}
	return r.judgeDifferences(undisturbed, e.Runs[2])
}

// judgeDifferences blames the preemption only where two undisturbed runs agree.
func (r *Report) judgeDifferences(undisturbed, again Run) Finding {
	byChance := differences(again, undisturbed)
	varies := variesBy(byChance)
	changed, same := 0, len(undisturbed.Artifacts)
	for i, difference := range r.Differences {
		r.Differences[i].Varies = Yes
		if !varies(difference) {
			r.Differences[i].Varies = No
			changed++
		}
		if difference.Change != Extra {
			same--
		}
	}
	if changed == 0 {
		r.advise("For a verdict, make the job repeat itself: seed it, use deterministic algorithms, and write times and IDs to $MAYFLY_LOG_DIR. Or compare the artifacts yourself.")
		return found(Unknown, "the job does not repeat itself: wherever the preempted run differs, two undisturbed runs do too; it matches in %d of %s",
			same, show.Counted(len(undisturbed.Artifacts), "artifact"))
	}
	// First those that the preemption changed, as "no" sorts before "yes".
	slices.SortStableFunc(r.Differences, func(a, b Difference) int { return cmp.Compare(a.Varies, b.Varies) })
	r.advise("Save and load all that the result depends on: the optimizer, the scheduler, the random generators, the place in the data, and the best score so far.")
	return found(No, "the preempted run differs in %s on which two undisturbed runs agree", show.Counted(changed, "artifact"))
}

// variesBy returns a test for the differences that chance explains, given those between two undisturbed runs.
func variesBy(byChance []Difference) func(Difference) bool {
	paths, newNames := map[string]bool{}, false
	for _, difference := range byChance {
		paths[difference.Path] = true
		newNames = newNames || difference.Change == Extra
	}
	// A name with a time or an ID in it is new in each run, so an extra file then proves nothing.
	return func(d Difference) bool { return paths[d.Path] || (d.Change == Extra && newNames) }
}

// differences says how a run's artifacts differ from a model's, in order of path.
func differences(run, model Run) []Difference {
	all := []Difference{}
	for path, wanted := range model.Artifacts {
		switch got, there := run.Artifacts[path]; {
		case !there:
			all = append(all, Difference{path, Missing, Unknown})
		case got != wanted:
			all = append(all, Difference{path, Different, Unknown})
		}
	}
	for path := range run.Artifacts {
		if _, wanted := model.Artifacts[path]; !wanted {
			all = append(all, Difference{path, Extra, Unknown})
		}
	}
	slices.SortFunc(all, func(a, b Difference) int { return cmp.Compare(a.Path, b.Path) })
	return all
}
