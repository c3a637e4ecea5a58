package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func inserts(api harness.API) []harness.Call {
	return slices.DeleteFunc(api.Calls(), func(c harness.Call) bool { return !c.IsInsert() })
}

func TestAStockoutEverywhereLeadsToOnDemandJustInTime(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Do("local", "fault", "stockout", "all")
	c.Submit("job", "gpu: H100:8\nregions: [us-east5]\ncapacity: [spot, on-demand]\nwork: 5s\ndeadline: 45s\nrun: echo ran")
	waiting := c.Await("job", "has a plan", func(s harness.Status) bool { return s.Deadline.Next != "" || s.Released })
	status := c.Finish("job", succeeded)
	require.Len(t, status.Attempts, 1)
	assert.Equal(t, "on-demand", status.Attempts[0].Capacity)

	// The deadline, less the work, the local cloud's margin, two starts and a tenth of the work.
	turn := waiting.Deadline.At.Add(-20 * time.Second)
	asked := inserts(c.API())
	assert.Contains(t, asked[0].Body, "SPOT")
	assert.Contains(t, asked[len(asked)-1].Body, "STANDARD")
	assert.True(t, asked[len(asked)-1].Start.After(turn), "it waited for Spot while it could")
}

// saving saves a checkpoint when it starts, and another when it is told to stop. It must not save on a timer: each
// save starts a function, and on a busy machine those come faster than they end, and keep undoing each other's writes.
const saving = `
run: |
  save() { mkdir "$MAYFLY_CHECKPOINT_DIR/$1"; echo "$1" > "$MAYFLY_CHECKPOINT_DIR/$1/state"; touch "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-commit"; }
  [ -z "$MAYFLY_RESUME_FROM" ] || exec cat "$MAYFLY_RESUME_FROM/state"
  trap 'save last; exit' TERM
  save first
  sleep 3600 & wait
`

func TestAMoveCarriesTheCheckpointToAnotherRegion(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Do("local", "fault", "stockout", "europe-west9-c")
	c.Submit("job", "regions: [us-central1, europe-west9]\nwork: 10h\ndeadline: 11h"+saving)
	c.Await("job", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path != "" })
	assert.Regexp(t, `Deadline .*; slack \w+, with \w+ of work left.*\nNext +it stays`, c.Do("status", "job"))
	c.Do("local", "fault", "clear")

	status := c.Finish("job", succeeded)
	require.Equal(t, []string{"moved", "succeeded"}, status.Outcomes())
	assert.Contains(t, status.Attempts[0].Zone, "us-central1")
	assert.Equal(t, "europe-west9-c", status.Attempts[1].Zone)
	assert.Contains(t, c.Do("logs", "job"), "last\n")
	assert.Empty(t, c.Resources())
}

func TestABudgetHoldsWithTheFunctionsDown(t *testing.T) {
	// The VM must live for the least that Compute bills, a minute. So it is started before this test waits for its
	// turn among the parallel ones, and the minute passes while they run.
	c := harness.NewInProcess(t)
	c.ServeInProcess()
	const budget = 0.106 // A minute, and a little.
	c.Submit("job", "regions: [us-central1]\nbudget: 0.106"+saving)
	c.Await("job", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path != "" })
	c.Do("local", "fault", "functions-down")
	t.Parallel()
	c.Until("Compute has deleted the VM", func() bool { return len(c.Resources()) == 0 })
	api := c.API()
	assert.False(t, slices.ContainsFunc(api.Calls(), func(c harness.Call) bool {
		return c.Method == http.MethodDelete && strings.Contains(c.URL, "/instances/")
	}))
	assert.Contains(t, api.OK(http.MethodGet, "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a/operations?filter="+
		`operationType="compute.instances.deferredDelete"`, ""), "deferredDelete")

	c.Do("local", "fault", "clear")
	status := c.Finish("job", jobFailed)
	assert.Equal(t, "budget", status.Reason)
	assert.Equal(t, []string{"stopped"}, status.Outcomes())
	assert.Equal(t, "last", status.Checkpoint.Path)
	assert.LessOrEqual(t, status.CostUSD, budget)

	assert.Contains(t, c.Expect(badInput, "retry", "job").Stderr, "--budget")
	c.Do("retry", "job", "--budget", "$1")
	assert.Greater(t, c.Finish("job.r2", succeeded).CostUSD, budget)
	assert.Equal(t, "last\n", c.Do("logs", "job.r2"))
}

func TestAReservationComesFirstUntilItIsFull(t *testing.T) {
	c := newCloud(t)
	const keys = "gpu: H100:8\ncapacity: [spot, reserved]"
	c.Submit("first", keys+gated)
	c.AwaitFile("trace", "started")
	c.Submit("second", keys+"\nrun: echo ran")
	assert.Equal(t, "spot", c.Finish("second", succeeded).Attempts[0].Capacity)
	c.Write("go", "")
	first := c.Finish("first", succeeded)
	assert.Equal(t, "reserved", first.Attempts[0].Capacity)
	assert.Zero(t, first.CostUSD)
	assert.Contains(t, c.Expect(badInput, "submit", c.Write("none.yaml", "gpu: L4\ncapacity: reserved\nrun: x")).Stderr, "no reservation")
}

func TestFlexWaitsInComputesQueue(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "flex-queue")
	for _, id := range []string{"patient", "cancelled"} {
		c.Submit(id, "capacity: flex\nrun: echo ran")
	}
	c.Until("both are pending", func() bool {
		return len(slices.DeleteFunc(c.Resources(), func(r harness.Resource) bool { return r.Status != "PENDING" })) == 2
	})
	assert.Contains(t, c.Status("patient").Message, "flex-start queue")
	c.Do("cancel", "cancelled")
	assert.Zero(t, c.Finish("cancelled", cancelled).CostUSD)
	c.Do("local", "fault", "clear")
	assert.Equal(t, "flex", c.Finish("patient", succeeded).Attempts[0].Capacity)
	assert.Empty(t, c.Resources())
}

func TestOneJobsStockoutSparesTheNext(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "stockout", "us-central1-a")
	c.Do("run", "--", "true")
	assert.Regexp(t, `(?s)us-central1-b,c.*us-central1-a +sold out minutes ago`, c.Do("submit", "--dry-run", "--", "true"))
	c.Do("run", "--", "true")
	assert.Equal(t, []string{"us-central1-a", "us-central1-b", "us-central1-b"}, c.API().InsertedZones())
}

func TestGooglesPricesReplaceTheCatalogs(t *testing.T) {
	c := newCloud(t)
	const keys = "regions: [us-central1]\nmax_price: 6.5\nrun: echo ran"
	c.Submit("before", keys)
	listed := c.Finish("before", succeeded).Attempts[0].USDPerHour
	c.Do("local", "fault", "spot-prices", "150")
	c.Do("local", "up", "--sweep", "1s")
	api := c.API()
	c.Until("the sweep has asked", func() bool { return strings.Contains(api.AwaitControl("prices.json"), "as_of") })

	assert.Contains(t, c.Expect(badInput, "submit", c.Write("job.yaml", keys)).Stderr, "the cheapest is $9.49")
	ids := api.Publish("", "id: after\n"+keys)
	assert.Contains(t, api.AwaitControl("rejections/after/"+ids[0]+".json"), "the cheapest is $9.49")
	c.Submit("unlimited", "run: echo ran")
	assert.InDelta(t, 1.5*listed, c.Finish("unlimited", succeeded).Attempts[0].USDPerHour, 1e-6)
}

func TestReplayShowsATimelineAndWhatOtherPoliciesCost(t *testing.T) {
	c := newUser(t)
	c.Write("trace.csv", "offset_s,cheap-a,dear-a\n0,0,1\n3600,1,1\n7200,1,1\n10800,1,1\n")
	c.Write("prices.csv", "zone,spot_usd_hour,on_demand_usd_hour\ncheap-a,10,60\ndear-a,20,60\n")
	args := []string{"replay", "--trace", "trace.csv", "--prices", "prices.csv", "--work", "50m", "--deadline", "4h"}
	assert.Regexp(t, `(?s)cheap-a +\| +\.*#+\.+\|.*Mayfly +\$10.00.*Eager failover +\$20.00.*On-demand only +\$60.00`, c.Do(args...))
	assert.Contains(t, c.Do(append(args, "--json")...), `"start_s"`)
	assert.Contains(t, c.Expect(badInput, append(args, "--start", "1h")...).Stderr, "the trace only")
	assert.Contains(t, c.Expect(badInput, args[:7]...).Stderr, "deadline")
}
