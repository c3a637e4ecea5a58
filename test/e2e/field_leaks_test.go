package e2e

// The field_ files replay faults that users of similar tools have reported. These left machines billing.

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func runsAttempt(number int) func(harness.Status) bool {
	return func(s harness.Status) bool { return s.State == "running" && len(s.Attempts) == number }
}

// assertNothingInCompute asks Compute itself, where `resources` could share a blind spot with the controller.
func assertNothingInCompute(t *testing.T, api harness.API) {
	t.Helper()
	for _, kind := range []string{"instances", "disks"} {
		assert.NotContains(t, api.OK(http.MethodGet, "/compute/v1/projects/$MAYFLY_PROJECT/aggregated/"+kind, ""), "/"+kind+"/mf-")
	}
}

// That the cost goes on rising shows only after the first minute, so test/tools checks it.
func TestFieldDeleteThatKeepsFailing(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Do("local", "fault", "delete-fails")
		c.Submit("stuck", "run: echo ran")
		c.AwaitLog(`"severity":"ERROR","message":"delete failed"`, 2)
		status := c.Await("stuck", "shows the failure", func(s harness.Status) bool { return strings.Contains(s.Message, "INTERNAL_ERROR") })
		assert.Equal(t, "succeeded", status.State)
		assert.False(t, status.Released)
		assert.Contains(t, status.Message, "still bills")
		assert.Contains(t, c.Do("status", "stuck"), "teardown is pending")
		assert.Len(t, c.Resources(), 2)
		assert.Empty(t, c.API().Names("$MAYFLY_CONTROL_BUCKET", "results/"))

		c.Do("local", "fault", "clear")
		assert.NotContains(t, c.Finish("stuck", succeeded).Message, "INTERNAL_ERROR")
		assertNothingInCompute(t, c.API())
	})
}

func TestFieldAgentWithoutPermissions(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Submit("job", "timeout: 1h"+gated)
	c.Await("job", "runs", runsAttempt(1))
	c.AwaitFile("trace", "started 1")
	api := c.API()
	type runLimit struct {
		InstanceTerminationAction string
		MaxRunDuration            struct {
			Seconds int `json:",string"`
		}
	}
	backstop := harness.Decode[struct{ Scheduling runLimit }](t, api.OK(http.MethodGet, api.VMPath("job"), "")).Scheduling
	assert.Equal(t, "DELETE", backstop.InstanceTerminationAction)
	assert.Equal(t, 2*3600, backstop.MaxRunDuration.Seconds)

	// The first VM loses its rights while it runs. The others never have any.
	c.Do("local", "fault", "no-worker-access")
	c.Do("local", "up", "--silence-timeout", "1s", "--boot-timeout", "1ms")
	status := c.Finish("job", cloudTrouble)
	assert.Equal(t, "infrastructure", status.Reason)
	require.Equal(t, []string{"lost", "lost", "lost", "lost"}, status.Outcomes())
	assert.Contains(t, status.Attempts[0].Message, "silent for over 1s")
	assert.Regexp(t, "did not report within 1ms of boot; check .* the worker account's access to the data bucket", status.Message)
	assert.Contains(t, c.Logs(), `"severity":"ERROR","message":"agent is silent"`)
	assert.Equal(t, "started 1\n", c.Read("trace"))
	assertNothingInCompute(t, api)
}

func TestFieldPreemptedAndStoppedVMsLeaveNoDisks(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	api := c.API()
	c.Submit("job", strings.Replace(gated, "run: |\n", "run: |\n  echo $PPID > \"$HOST/agent\"\n", 1))
	for attempt, notice := range []string{"2m", "1s", "0s"} {
		c.Await("job", "runs", runsAttempt(attempt+1))
		c.Do("local", "preempt", "job", "--notice", notice)
	}
	c.AwaitFile("trace", "started 4")
	c.Until("the preempted VMs and their disks are gone", func() bool { return len(c.Resources()) == 2 })

	// A guest that powers off is only stopped.
	harness.Signal(t, c.Read("agent"), syscall.SIGKILL)
	c.AwaitFile("trace", "started 5")
	c.Write("go", "")
	status := c.Finish("job", succeeded)
	require.Equal(t, []string{"preempted", "preempted", "preempted", "lost", "succeeded"}, status.Outcomes())
	assert.Contains(t, status.Attempts[3].Message, "powered itself off")
	assertNothingInCompute(t, api)

	// A disk of ours that has outlived its VM, as one does once its autoDelete is cleared.
	const zone, name = "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a", "mf-local-aaaaaaaaaaaaaaaa-1-0"
	api.OK(http.MethodPost, zone+"/instances?sourceInstanceTemplate=global/instanceTemplates/mayfly-local-g2-standard-us-central1",
		fmt.Sprintf(`{"name":%q,"disks":[{"boot":true,"initializeParams":{"labels":{"mayfly-deployment":"local"}}}]}`, name))
	c.Until("the loose disk is gone", func() bool {
		status, _ := api.Call(http.MethodGet, zone+"/disks/"+name, "")
		return status == http.StatusNotFound
	})
	assertNothingInCompute(t, api)
}

func TestFieldLostCreateReply(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "lose-insert-replies")
	api := c.API()
	event := fmt.Sprintf(`{"id": "job", "run": "echo ran >> %s/trace"}`, c.Dir)
	api.Publish("", event, event)
	assert.Equal(t, []string{"succeeded"}, c.Finish("job", succeeded).Outcomes())
	assert.Equal(t, "ran\n", c.Read("trace"))
	assert.Len(t, harness.Decode[[]harness.Status](t, c.Do("list", "--json")), 1)
	assert.Equal(t, 1, api.VMsRequested(), "every request has the same zone and request ID")
	for _, call := range api.Calls() {
		if call.IsInsert() {
			assert.Contains(t, call.URL, "requestId=")
			assert.Equal(t, "mf-local-"+keyOf("job")+"-1-0", harness.Decode[struct{ Name string }](t, call.Body).Name)
		}
	}
	assertNothingInCompute(t, api)
}

func TestFieldVMThatOnlyHasOurNameIsNotAdopted(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	const instances = "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a/instances"
	name := "mf-local-" + keyOf("job") + "-1-0"
	api.OK(http.MethodPost, instances+"?sourceInstanceTemplate=global/instanceTemplates/mayfly-local-g2-standard-us-central1",
		fmt.Sprintf(`{"name":%q,"labels":{"mayfly-deployment":"theirs"}}`, name))
	c.Submit("job", "run: echo ran")
	c.AwaitLog("so it is left alone", 2)
	assert.Empty(t, c.Status("job").Attempts)
	vm := api.OK(http.MethodGet, instances+"/"+name, "")
	assert.NotContains(t, vm, "mayfly-assignment")
	assert.NotRegexp(t, "STOPPING|TERMINATED", vm)
}
