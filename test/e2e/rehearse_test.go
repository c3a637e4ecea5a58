package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// trainer saves one step on from where it starts, and runs on.
func trainer(start, onTerm, name string) string {
	return `
id: mine
run: |
  ` + commit + `
  step=` + start + `
  trap '` + onTerm + `' TERM
  step=$((step + 10)); rm -rf "$MAYFLY_CHECKPOINT_DIR/step-$step"; commit ` + name + `
  while :; do sleep 600 & wait || true; done`
}

func TestRehearse(t *testing.T) {
	t.Parallel()
	const loads = `$(basename "${MAYFLY_RESUME_FROM:-step-0}" | cut -d- -f2)`
	for name, test := range map[string]struct {
		job    string
		flags  []string
		want   string
		advice string
	}{
		"resumes":       {trainer(loads, `commit step-$((step + 1)); rm -r "$MAYFLY_CHECKPOINT_DIR/step-$step"; exit`, "step-$step"), nil, "yes: yes yes saves", ""},
		"starts again":  {trainer("0", "exit", "step-$step"), nil, "no: yes no exits", "resume_args"},
		"gives no sign": {trainer("0", "exit", "at-$(date +%s%N)"), nil, "unknown: yes unknown exits", "number checkpoints"},
		"never saves":   {"run: sleep 600", []string{"--timeout", "1s"}, "no: no no exits", "MAYFLY_CHECKPOINT_DIR"},
		"fails at once": {"run: exit 3", nil, "unknown: unknown unknown unknown", "running here first"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			type finding struct{ Answer string }
			report := harness.Decode[struct {
				Ready                   string
				Saved, Resumed, Sigterm finding
				Advice                  []string
				Status                  harness.Status
			}](t, c.Do(append([]string{"rehearse", "--json", c.Write("job.yaml", test.job)}, test.flags...)...))
			assert.Equal(t, test.want, report.Ready+": "+report.Saved.Answer+" "+report.Resumed.Answer+" "+report.Sigterm.Answer)
			assert.Contains(t, strings.Join(report.Advice, "\n"), test.advice)
			assert.True(t, report.Status.Released)
			assert.NotEqual(t, "mine", report.Status.ID)
		})
	}
}

func TestRehearseAPowerCut(t *testing.T) {
	c := newCloud(t)
	report := c.Do("rehearse", "--notice", "0s", c.Write("job.yaml", trainer("0", "exit", "step-$step")))
	assert.Regexp(t, `Resumed +no +step-10 was restored.*\nOn SIGTERM +cannot tell`, report)
	assert.Contains(t, report, "not ready for Spot")
}

func TestAnInterruptedRehearsalLeavesNothingRunning(t *testing.T) {
	c := newCloud(t)
	rehearsal := c.Start("rehearse", "--env", "HOST="+c.Dir, c.Write("job.yaml", gated))
	c.AwaitFile("trace", "started")
	require.NoError(t, rehearsal.Process.Signal(os.Interrupt))
	rehearsal.Expect(130)
	jobs := harness.Decode[[]harness.Status](t, c.Do("list", "--json"))
	require.Len(t, jobs, 1)
	assert.Equal(t, "cancelled", jobs[0].State)
}

func TestARehearsalEndsOnceTheJobHasFailedToResume(t *testing.T) {
	c := newCloud(t)
	// Nothing proves this checkpoint, so the job gets a third attempt, from its start.
	report := c.Do("rehearse", "--timeout", "1h", c.Write("job.yaml", `
run: |
  [ -z "$MAYFLY_RESUME_FROM" ] || exit 3
  if [ "$MAYFLY_ATTEMPT" = 1 ]; then
    for step in 1 2; do mkdir "$MAYFLY_CHECKPOINT_DIR/step-$step"; echo $step > "$MAYFLY_CHECKPOINT_DIR/step-$step/state"; done
  fi
  sleep 600`))
	assert.Regexp(t, `Resumed +no +attempt 2 failed`, report)
}
