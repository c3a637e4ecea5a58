// Package pipeline knows what GitHub Actions and GitLab CI tell a step, and what they show of it. It does no I/O.
package pipeline

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"mayfly.dev/mayfly/internal/core/spec"
)

// Step is a place in one run of a pipeline. It stays the same when the run, or the step's job, is repeated.
type Step struct {
	platform, project, run, job string
}

// StepOf reads the platform's variables.
func StepOf(getenv func(string) string) (Step, error) {
	switch {
	case getenv("GITHUB_RUN_ID") != "":
		return Step{"gh", getenv("GITHUB_REPOSITORY_ID"), getenv("GITHUB_RUN_ID"), getenv("GITHUB_JOB")}, nil
	case getenv("CI_PIPELINE_ID") != "":
		return Step{"gl", getenv("CI_PROJECT_ID"), getenv("CI_PIPELINE_ID"), getenv("CI_JOB_NAME")}, nil
	default:
		return Step{}, errors.New("this is neither GitHub Actions nor GitLab CI; give an --id that stays the same when the run is repeated")
	}
}

var notInID = regexp.MustCompile(`[^a-z0-9_]+`)

// JobID names the step's job. The details tell it from others of the same step, such as the legs of a matrix.
func (s Step) JobID(details ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{s.project, s.run, s.job}, details...)))
	word := func(text string, most int) string {
		return cmp.Or(strings.Trim(fmt.Sprintf("%.*s", most, notInID.ReplaceAllString(strings.ToLower(text), "-")), "-"), "job")
	}
	return fmt.Sprintf("%s-%s-%s-%x", s.platform, word(s.run, 20), word(s.job, 30), sum[:4])
}

// JobIDFor is JobID for a job that is given as a file and flags. The names of its variables count, and their values
// do not: with a timestamp among them, a re-run would start a second job beside the first.
func (s Step) JobIDFor(key, file string, flags spec.Flags, envFiles []string) string {
	var names []string
	for _, variable := range flags.Env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return s.JobID(key, file, flags.GPU, fmt.Sprintf("%q", [][]string{names, envFiles, flags.Argv}))
}
