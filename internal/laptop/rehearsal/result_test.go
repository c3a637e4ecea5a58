package rehearsal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
)

// run succeeds with artifacts such as "model=1", unless it is "failed".
func run(artifacts string) Run {
	if artifacts == "failed" {
		return Run{Status: job.Status{State: job.Failed}}
	}
	r := Run{Status: job.Status{State: job.Succeeded}, Artifacts: map[string]Artifact{}}
	for artifact := range strings.FieldsSeq(artifacts) {
		path, content, _ := strings.Cut(artifact, "=")
		r.Artifacts[path] = Artifact{Size: 1, CRC32C: uint32(content[0])}
	}
	return r
}

func TestWhatUndisturbedRunsTell(t *testing.T) {
	for name, c := range map[string]struct {
		runs          []string
		result, ready Answer
		differences   string
	}{
		"the same":     {[]string{"model=1", "model=1"}, Yes, Yes, "[]"},
		"no artifacts": {[]string{"", ""}, Unknown, Yes, "[]"},
		"changed":      {[]string{"a=2 c=1", "a=1 b=1", "a=1 b=1"}, No, No, "[{a different no} {b missing no} {c extra no}]"},
		"unseeded":     {[]string{"model=1", "model=2", "model=3"}, Unknown, Unknown, "[{model different yes}]"},
		"changed, beside timings": {
			[]string{"log=1 model=2", "log=2 model=1", "log=3 model=1"}, No, No, "[{model different no} {log different yes}]",
		},
		"named by the time":    {[]string{"at-1=1", "at-2=1", "at-3=1"}, Unknown, Unknown, "[{at-1 extra yes} {at-2 missing yes}]"},
		"fails if preempted":   {[]string{"failed", "model=1"}, No, No, "[]"},
		"fails undisturbed":    {[]string{"model=1", "failed"}, Unknown, Unknown, "[]"},
		"fails the third time": {[]string{"model=1", "model=2", "failed"}, Unknown, Unknown, "[{model different unknown}]"},
	} {
		t.Run(name, func(t *testing.T) {
			e := readyJob()
			for i, artifacts := range c.runs {
				e.Runs = append(e.Runs, run(artifacts))
				assert.Equal(t, i < len(c.runs)-1, e.WantsUndisturbedRun(), "after run %d", i+1)
			}
			report := Judge(e)
			assert.Equal(t, c.result, report.Result.Answer, report.Result.Detail)
			assert.Equal(t, c.ready, report.Ready)
			assert.Equal(t, c.differences, fmt.Sprint(report.Differences))
		})
	}
}

func TestTheSameResultShowsThatALostFileWasNotNeeded(t *testing.T) {
	e := readyJob()
	e.Nodes[0].Written[Place{WorkDir, "train.log"}] = File{}
	e.Runs = []Run{run("model=1"), run("model=1")}
	report := Judge(e)
	assert.Equal(t, No, report.Files.Answer)
	assert.Equal(t, Yes, report.Ready)
}
