package promise

import "slices"

// freeFailures is the most failures that the manual lets a job have beside its retries: those from a snapshot
// that nothing proved whole, and of these only one for each new checkpoint.
func (j *job) freeFailures() (free int) {
	used := false
	for i, run := range j.runs {
		if i > 0 && j.runs[i-1].Attempt == run.Attempt {
			continue
		}
		nodes := j.runsOf(run.Attempt)
		if slices.ContainsFunc(nodes, func(node *Run) bool { return len(node.committed) > 0 }) {
			used = false
		}
		if !used && slices.ContainsFunc(nodes, func(node *Run) bool { return node.fromUnverified && j.ending(node) == "failed" }) {
			free, used = free+1, true
		}
	}
	return free
}

// mayGoBack reports whether the attempt before a run failed from an unverified snapshot, and was told of no later one.
func (j *job) mayGoBack(run *Run) bool {
	if len(j.runs) == 0 || j.runs[len(j.runs)-1].Attempt == run.Attempt {
		return false
	}
	nodes := j.runsOf(j.runs[len(j.runs)-1].Attempt)
	failed := slices.ContainsFunc(nodes, func(node *Run) bool { return node.fromUnverified && j.ending(node) == "failed" })
	return failed && !slices.ContainsFunc(nodes, func(node *Run) bool { return node.toldSafe && len(node.committed) > 0 })
}

// noteRestore takes from an attempt's report whether it began with an unverified snapshot.
func (j *job) noteRestore(attempt int, r report) {
	for _, run := range j.runsOf(attempt) {
		run.fromUnverified = run.fromUnverified || r.RestoredFrom.Unverified
	}
}
