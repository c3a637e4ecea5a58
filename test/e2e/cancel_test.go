package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func TestCancelBeforeTheCommandRuns(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		fault    []string
		message  string
		outcomes []string
	}{
		"queued":   {[]string{"stockout", "all"}, "waiting for capacity", nil},
		"creating": {[]string{"hold-create"}, "creating", nil},
		"booting":  {[]string{"hold-boot"}, "booting", []string{"cancelled"}},
	}
	for name, state := range cases {
		t.Run(name, func(t *testing.T) {
			underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
				c.Do(append([]string{"local", "fault"}, state.fault...)...)
				c.Submit("job", "regions: [us-east5]"+gated)
				c.Await("job", "is "+name, func(s harness.Status) bool { return strings.Contains(s.Message, state.message) })
				c.Do("cancel", "job")
				c.Await("job", "is cancelled", func(s harness.Status) bool { return s.State == "cancelled" })
				c.Do("local", "fault", "clear")

				assert.Equal(t, state.outcomes, c.Finish("job", cancelled).Outcomes())
				assert.Empty(t, c.Read("trace"))
			})
		})
	}
}

func TestCancelWhileRunning(t *testing.T) {
	t.Parallel()
	const savesOnSignal = ` |
  ` + commit + `
  trap 'commit last; echo half > "$MAYFLY_OUTPUT_DIR/rows"; exit 0' TERM
  echo started > "$HOST/trace"
  sleep 600 & wait
`
	for phase, job := range map[string]string{"setup": "run: echo not reached\nsetup:" + savesOnSignal, "run": "run:" + savesOnSignal} {
		t.Run(phase, func(t *testing.T) {
			underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
				c.Submit("job", "retries: 3\n"+job)
				c.AwaitFile("trace", "started")
				c.Do("cancel", "job")

				status := c.Finish("job", cancelled)
				assert.Equal(t, []string{"cancelled"}, status.Outcomes())
				assert.Equal(t, "last", status.Checkpoint.Path)
				assert.Empty(t, c.Do("logs", "job"))
				c.Do("download", "job", "left", "--partial")
				assert.Equal(t, "half\n", c.Read("left/rows"))
			})
		})
	}
}

func TestCancelKillsAJobThatIgnoresIt(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--stop-grace", "1s")
	c.Submit("deaf", `run: trap '' TERM; echo $$ > "$HOST/pid"; sleep 600`)
	c.AwaitFile("pid", "\n")
	c.Do("cancel", "deaf")
	assert.Equal(t, []string{"cancelled"}, c.Finish("deaf", cancelled).Outcomes())
	assert.False(t, harness.Alive(t, c.Read("pid")))
}

func TestCancelDuringAPreemption(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", strings.Replace(gated, "run: |\n", "run: |\n  trap '' TERM\n", 1))
	c.AwaitFile("trace", "started 1")
	c.Do("local", "preempt", "job")
	c.Until("the successor exists", func() bool { return len(c.Resources()) == 4 })
	c.Do("cancel", "job")
	c.Write("go", "")

	assert.Len(t, c.Finish("job", cancelled).Attempts, 1)
	assert.Equal(t, "started 1\n", c.Read("trace"))
}

func TestCancelBeforeTheJobIsAccepted(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "functions-down")
	c.Do("local", "fault", "hold-boot")
	c.Submit("job", gated)
	assert.Equal(t, "queued", c.Status("job").State)
	assert.Contains(t, c.Expect(0, "cancel", "job").Stderr, "has not answered yet")
	// Either message may now be delivered first.
	c.Do("local", "fault", "clear")
	assert.Equal(t, "cancelled", c.Finish("job", cancelled).State)
}

func TestCancelChangesNoFinalState(t *testing.T) {
	c := newCloud(t)
	c.Submit("done", "run: echo done")
	before := c.Finish("done", succeeded)
	assert.Contains(t, c.Expect(0, "cancel", "done").Stderr, "already over")

	api := c.API()
	ids := api.Publish("cancel", `{"id": "done"}`, `{"id": "typo"}`)
	assert.Contains(t, api.AwaitControl("rejections/typo/"+ids[1]+".json"), "there is no job")
	// A cancel holds only for what was published before it.
	c.Submit("typo", "run: echo later")
	c.Finish("typo", succeeded)
	assert.Equal(t, before, c.Status("done"))
}

func TestCancelThatOvertakesItsJob(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	// Pushed by hand, as only so can the order be chosen.
	for _, push := range [][3]string{{"cancel", `{"id": "job"}`, "2"}, {"submit", "id: job\nrun: echo ran", "1"}} {
		api.OK(http.MethodPost, "/functions/local/submit", fmt.Sprintf(
			`{"message": {"attributes": {"action": %q}, "data": %q, "messageId": "%s", "publishTime": "2026-12-01T10:00:0%[3]sZ"}}`,
			push[0], base64.StdEncoding.EncodeToString([]byte(push[1])), push[2]))
	}
	assert.Empty(t, c.Finish("job", cancelled).Attempts)
	assert.Zero(t, api.VMsRequested())
}
