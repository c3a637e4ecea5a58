package e2e

// Field faults that gave a job the wrong ending, ran it twice, or lost its work.

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

func keyOf(id string) string { return string(protocol.KeyOf(id)) }

func TestFieldJobThatFinishesDuringAnOutage(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", gated)
	c.Await("job", "runs", runsAttempt(1))
	c.Do("local", "fault", "functions-down")
	c.Write("go", "")
	api := c.API()
	c.Until("the agent has reported", func() bool {
		_, report := api.Call(http.MethodGet, "/storage/v1/b/$MAYFLY_DATA_BUCKET/o/signals%2Fjob%2F1%2F0.json?alt=media", "")
		return strings.Contains(report, "succeeded")
	})
	c.Try("local", "preempt", "job", "--notice", "0s") // A handler from before the outage may have deleted it already.
	c.Until("the VM is gone", func() bool { return len(c.Resources()) == 0 })
	c.Do("local", "fault", "clear")
	assert.Equal(t, []string{"succeeded"}, c.Finish("job", succeeded).Outcomes())
	assert.Equal(t, "started 1\n", c.Read("trace"))
}

func TestFieldLateEventOfAnEarlierAttempt(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	const project = "/v1/projects/$MAYFLY_PROJECT"
	api.OK(http.MethodPut, project+"/subscriptions/tap", `{"topic":"projects/loopback/topics/mayfly-local-hints"}`)
	c.Submit("job", gated)
	c.Await("job", "runs", runsAttempt(1))
	c.Do("local", "preempt", "job")
	c.Await("job", "runs again", runsAttempt(2))

	stale := api.Drain("tap")
	require.True(t, slices.ContainsFunc(stale, func(m harness.Message) bool { return strings.Contains(string(m.Data), "compute.instances.preempted") }))
	require.True(t, slices.ContainsFunc(stale, func(m harness.Message) bool { return m.Attributes["objectId"] == "signals/job/1/0.json" }))
	deliverLate := func() {
		handled := func() int {
			return len(slices.DeleteFunc(api.Calls(), func(call harness.Call) bool { return call.URL != "/functions/local/watch" || call.End.IsZero() }))
		}
		before := handled()
		body, err := protocol.Encode(map[string][]harness.Message{"messages": stale})
		require.NoError(t, err)
		api.OK(http.MethodPost, project+"/topics/mayfly-local-hints:publish", string(body))
		c.Until("they are handled", func() bool { return handled() >= before+len(stale) })
	}

	deliverLate()
	assert.Equal(t, []string{"preempted", ""}, c.Status("job").Outcomes())
	c.Write("go", "")
	status := c.Finish("job", succeeded)
	assert.Equal(t, []string{"preempted", "succeeded"}, status.Outcomes())
	assert.Equal(t, new(0), status.ExitCode)
	deliverLate()
	assert.Equal(t, status, c.Status("job"))
	assert.Equal(t, 2, api.VMsRequested())
}

// TestLostVMsAreBounded shows the end of this budget.
func TestFieldVMResetOrRemovedWithoutNotice(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
retries: 0
run: |
  `+commit+`
  echo $PPID > "$HOST/agent"
  durable "of-$MAYFLY_ATTEMPT"
  echo "started $MAYFLY_ATTEMPT from ${MAYFLY_RESUME_FROM##*/}" >> "$HOST/trace"
  trap '' TERM
  [ "$MAYFLY_ATTEMPT" = 3 ] || sleep 600
`)
	c.AwaitFile("trace", "started 1")
	api := c.API()
	api.OK(http.MethodPost, api.VMPath("job")+"/reset", "")
	c.AwaitFile("trace", "started 2")
	assert.Contains(t, c.Logs(), "the launch is claimed or void", "the rebooted agent ran nothing")

	c.Until("only the second VM is left", func() bool { return len(c.Resources()) == 2 })
	harness.Signal(t, c.Read("agent"), syscall.SIGSTOP) // So that it leaves no last word.
	api.OK(http.MethodDelete, api.VMPath("job"), "")
	assert.Equal(t, []string{"lost", "lost", "succeeded"}, c.Finish("job", succeeded).Outcomes())
	assert.Equal(t, "started 1 from \nstarted 2 from of-1\nstarted 3 from of-2\n", c.Read("trace"))
}

func TestFieldReadsThatTimeOut(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "250ms")
	api := c.API()
	c.Submit("job", gated)
	for attempt := 1; attempt <= 2; attempt++ {
		c.Await("job", "runs", runsAttempt(attempt))
		c.AwaitFile("trace", fmt.Sprint("started ", attempt))
		c.Do("local", "fault", "read-timeouts")
		c.AwaitLog(`"read failed"`, strings.Count(c.Logs(), `"read failed"`)+6)
		status := c.Status("job")
		assert.True(t, runsAttempt(attempt)(status), "%+v", status)
		assert.Equal(t, attempt, api.VMsRequested())
		if attempt == 1 {
			c.Do("local", "preempt", "job", "--notice", "0s")
		}
	}
	c.Write("go", "")
	assert.Equal(t, []string{"preempted", "succeeded"}, c.Finish("job", succeeded).Outcomes())
	assert.Equal(t, "started 1\nstarted 2\n", c.Read("trace"))
}

func TestFieldExitStatusSurvivesLogsAndUploads(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  `+commit+`
  trap 'echo cleaned up' EXIT
  echo ran >> "$HOST/trace"
  touch "$MAYFLY_OUTPUT_DIR/result"
  commit last
  (echo failing; exit 1) | cat
`)
	status := c.Finish("job", jobFailed)
	assert.Equal(t, "failed exit", status.State+" "+status.Reason)
	assert.Equal(t, new(1), status.ExitCode)
	assert.Equal(t, []string{"failed"}, status.Outcomes())
	assert.Equal(t, "ran\n", c.Read("trace"))
	assert.Equal(t, "failing\ncleaned up\n", c.Do("logs", "job"), "the log was captured")
	assert.Equal(t, "last", status.Checkpoint.Path, "and the last upload succeeded")
	assert.Empty(t, status.Artifacts)
}

func TestFieldEachAttemptKeepsItsLogAndOutput(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  echo "line of attempt $MAYFLY_ATTEMPT"
  printf 'first half of %s' "$MAYFLY_ATTEMPT" >> "$MAYFLY_OUTPUT_DIR/result"
  if [ "$MAYFLY_ATTEMPT" = 1 ]; then touch "$MAYFLY_OUTPUT_DIR/litter"; echo started > "$HOST/trace"; sleep 600; fi
  printf ', second half' >> "$MAYFLY_OUTPUT_DIR/result"
`)
	c.AwaitFile("trace", "started")
	c.Do("local", "preempt", "job")
	assert.True(t, strings.HasSuffix(c.Finish("job", succeeded).Artifacts, "/job/2/"))
	for attempt := 1; attempt <= 2; attempt++ {
		assert.Contains(t, c.Do("logs", "job", "--attempt", fmt.Sprint(attempt)), fmt.Sprintf("line of attempt %d\n", attempt))
	}
	assert.Equal(t, []string{"result"}, harness.Decode[struct{ Files []string }](t, c.Do("download", "--json", "job", "out")).Files)
	assert.Equal(t, "first half of 2, second half", c.Read("out/result"))
}

func TestFieldStorageFailsAfterTheCommandSucceeded(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	c.Submit("job", gated+`  echo model > "$MAYFLY_OUTPUT_DIR/model"; echo the last line`)
	c.Await("job", "runs", runsAttempt(1))
	// The revocation is never lifted: only a new token gets the upload through.
	c.Do("local", "fault", "revoke-tokens")
	c.Do("local", "fault", "storage-down")
	c.Write("go", "")
	c.Until("the upload has been tried again and again", func() bool {
		return len(slices.DeleteFunc(api.Calls(), func(call harness.Call) bool { return !strings.Contains(call.URL, "name=artifacts") })) >= 5
	})
	assert.Equal(t, "running", c.Status("job").State, "no success without the artifacts")
	assert.Empty(t, api.Names("$MAYFLY_DATA_BUCKET", "artifacts/"))

	c.Do("local", "fault", "clear", "storage-down")
	assert.Equal(t, []string{"succeeded"}, c.Finish("job", succeeded).Outcomes())
	assert.Equal(t, "started 1\n", c.Read("trace"))
	c.Do("download", "job", "out")
	assert.Equal(t, "model\n", c.Read("out/model"))
	assert.Equal(t, "the last line\n", c.Do("logs", "job"))
}
