package promise

import (
	"regexp"
	"strings"
)

// sourceInAddress finds the job in the address of its artifacts. That of an array begins with its newest run.
var sourceInAddress = regexp.MustCompile(`^(?:gs://[^/]+/artifacts/|tasks:)([^/,]+)`)

// checkInput demands that a job, or every task of an array, runs on the artifacts that the manual promises it.
func (a *Auditor) checkInput(j *job, run *Run) {
	if j.Input == "" {
		return
	}
	words := sourceInAddress.FindStringSubmatch(run.Input)
	if words == nil {
		a.breach(PromisedInputs, j.id, "%s runs with %q for the artifacts of %s", run.Job, run.Input, j.Input)
		return
	}
	given := words[1]
	if promised := a.promisedInput(j); promised != "" && given != promised {
		a.breach(PromisedInputs, j.id, "%s runs on the artifacts of %s, and was promised those of %s", run.Job, given, promised)
	}
	if strings.TrimSuffix(given, ".r2") != j.Input || a.job(given).record.State != "succeeded" {
		a.breach(PromisedInputs, j.id, "%s runs on the artifacts of %s, which is no successful run of %s", run.Job, given, j.Input)
	}
	j.input = given
}

// promisedInput is empty where either run of the other job will do.
func (a *Auditor) promisedInput(j *job) string {
	again := a.job(j.Input + ".r2")
	// The controller may count a job as begun whose command never got to start, or miss one that started as its VM went.
	began := j.parent != nil && j.parent.began()
	mayHaveBegun := j.parent != nil && len(a.vmsOf(j.parent)) > 0
	switch {
	case j.input != "":
		return j.input
	case !strings.HasSuffix(j.id, ".r2"):
		return j.Input
	case began:
		return j.parent.input
	case !mayHaveBegun && !again.recordedAt.IsZero() && again.recordedAt.Before(j.record.SubmittedAt):
		return again.id
	default:
		return ""
	}
}

// began reports whether a command of the job, or of one of its tasks, is known to have left work to go on with.
func (j *job) began() bool {
	for _, member := range append([]*job{j}, j.tasks...) {
		for _, run := range member.runs {
			if run.toldSafe || (run.exited && member.ending(run) != "") {
				return true
			}
		}
	}
	return false
}
