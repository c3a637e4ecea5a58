package e2e

// Field faults that left jobs waiting for ever.

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestFieldCreateThatFailsLater(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "no-machine", "us-central1-a")
	c.Submit("elsewhere", "run: echo ran")
	status := c.Finish("elsewhere", succeeded)
	require.Len(t, status.Attempts, 1)
	assert.Equal(t, "us-central1-b", status.Attempts[0].Zone)

	c.Do("local", "fault", "no-machine", "all")
	c.Submit("nowhere", "regions: [us-central1]\nrun: echo ran")
	status = c.Finish("nowhere", cloudTrouble)
	assert.Equal(t, "no_capacity", status.Reason)
	assert.Contains(t, status.Message, "Machine type with name 'a3-highgpu-1g' does not exist in zone 'us-central1-")
	assert.Equal(t, []string{"us-central1-a", "us-central1-b", "us-central1-c"}, c.API().InsertedZones()[2:], "one round, and no waiting")
}

func TestFieldCreateThatNeverEnds(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s", "--create-timeout", "500ms", "--capacity-wait", "1ms")
	c.Do("local", "fault", "hold-create")
	c.Submit("job", "regions: [us-east5]"+gated)
	status := c.Await("job", "fails", func(s harness.Status) bool { return s.State == "failed" })
	assert.Equal(t, "infrastructure", status.Reason)
	assert.Contains(t, status.Message, "did not create the VM in time")
	assert.False(t, status.Released, "the VM may yet come")

	c.Do("local", "fault", "clear")
	c.Finish("job", cloudTrouble)
	assert.Empty(t, c.Read("trace"))
}

// The boot timeout is 15 minutes and the sweep is off, so only a look at the VM can move the job on.
func TestFieldPreemptionBeforeTheAgentReports(t *testing.T) {
	t.Parallel()
	for hold, outcomes := range map[string][]string{"hold-create": {"succeeded"}, "hold-boot": {"preempted", "succeeded"}} {
		t.Run(hold, func(t *testing.T) {
			c := newCloud(t)
			c.Do("local", "up", "--sweep", "0s")
			c.Do("local", "fault", hold)
			c.Submit("early", "retries: 0\nrun: echo ran")
			c.API().VMPath("early")
			c.Await("early", "has got that far", func(s harness.Status) bool { return len(s.Attempts) == len(outcomes)-1 })
			c.Do("local", "preempt", "early", "--notice", "0s")
			c.Do("local", "fault", "clear")
			assert.Equal(t, outcomes, c.Finish("early", succeeded).Outcomes())
			assert.Equal(t, "ran\n", c.Do("logs", "early"))
		})
	}
}

func TestFieldQuotaOfZeroFailsAtOnce(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "zero-quota")
	c.Submit("no-quota", "regions: [us-central1, us-east4]\nrun: echo ran")
	status := c.Finish("no-quota", cloudTrouble)
	assert.Equal(t, "quota", status.Reason)
	assert.Regexp(t, `'GPUS_PER_GPU_FAMILY' exceeded.*Limit: 0.0 in region us-`, status.Message)
	assert.Equal(t, 2, c.API().VMsRequested(), "one request for each region")
}

const reasonAndDeadline = `next try at \d\d:\d\d:\d\d UTC, giving up after \d+ \w+ \d\d:\d\d UTC\. `

func isQueued(s harness.Status) bool { return s.State == "queued" }

func TestFieldQuotaInUseQueues(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Do("local", "fault", "gpu-quota", "8")
	c.Submit("holder", "gpu: H100:8\nregions: [us-central1]"+gated)
	c.AwaitFile("trace", "started")
	c.Submit("next", "regions: [us-central1]\nrun: echo ran")
	assert.Regexp(t, reasonAndDeadline+`.*Limit: 8.0 in region us-central1`, c.Await("next", "waits", isQueued).Message)
	c.Write("go", "")
	assert.Equal(t, []string{"succeeded"}, c.Finish("next", succeeded).Outcomes())

	c.Do("local", "up", "--capacity-wait", "1ms")
	c.Do("local", "fault", "gpu-quota", "4")
	c.Submit("too-many", "gpu: H100:8\nregions: [us-central1]\nrun: echo ran")
	assert.Equal(t, "quota", c.Finish("too-many", cloudTrouble).Reason, "the wait has an end")
}

func TestFieldStockoutRotatesZonesAndBacksOff(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Do("local", "fault", "stockout", "all")
	c.Submit("patient", "regions: [us-central1]\nrun: echo ran")
	assert.Regexp(t, reasonAndDeadline+"ZONE_RESOURCE_POOL_EXHAUSTED", c.Await("patient", "waits", isQueued).Message)
	assert.Contains(t, c.Expect(waitTimedOut, "wait", "patient", "--timeout", "1s").Stderr, "continues")
	api := c.API()
	c.Until("a second round has begun", func() bool { return api.VMsRequested() > 3 })
	assert.Equal(t, []string{"us-central1-a", "us-central1-b", "us-central1-c", "us-central1-a"}, api.InsertedZones()[:4])
	inserts := slices.DeleteFunc(api.Calls(), func(call harness.Call) bool { return !call.IsInsert() })
	inserts = slices.CompactFunc(inserts, func(a, b harness.Call) bool { return a.URL == b.URL })
	assert.Greater(t, inserts[3].Start.Sub(inserts[2].Start), time.Second, "a pause lies between rounds")
	c.Do("local", "fault", "clear")
	assert.Contains(t, c.Finish("patient", succeeded).Attempts[0].Zone, "us-central1-")

	c.Do("local", "up", "--capacity-wait", "1s")
	c.Do("local", "fault", "stockout", "all")
	c.Submit("unlucky", "regions: [us-east5]\nrun: echo ran")
	status := c.Finish("unlucky", cloudTrouble)
	assert.Equal(t, "no_capacity", status.Reason)
	assert.Empty(t, status.Attempts)
	assert.Zero(t, status.CostUSD)
}
