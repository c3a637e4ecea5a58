//go:build tools

package tools

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// verified is the documented part of `verify --json`.
type verified struct {
	ID     string
	OK     bool
	Checks []struct{ Check, Result, Detail string }
	Starts []struct{ Job string }
	Speeds []struct {
		Direction string
		Bytes     int64
		Seconds   float64
	}
}

func verify(c *harness.Cloud, status int, args ...string) verified {
	c.T.Helper()
	return harness.Decode[verified](c.T, c.Expect(status, append([]string{"verify", "--yes", "--json"}, args...)...).Stdout)
}

// with lists the checks that had a result.
func (v verified) with(result string) (names []string) {
	for _, check := range v.Checks {
		if check.Result == result {
			names = append(names, check.Check)
		}
	}
	return names
}

// needOwnVM are the checks that the local cloud always skips.
var needOwnVM = []string{
	"upload-speed", "file-system", "shm", "shutdown", "mount", "local-ssd", "gpu-idle", "gpu-pause", "gpu-xid", "gpu-container",
}

func assertNothingIsLeft(api harness.API) {
	api.T.Helper()
	assert.Empty(api.T, api.Resources())
	for _, prefix := range []string{"logs/", "checkpoints/", "artifacts/", "parts/", "workdirs/"} {
		assert.Empty(api.T, api.Names("$MAYFLY_DATA_BUCKET", prefix))
	}
}

// askForPrices makes the built-in deployment ask, as one on Google Cloud does by itself.
func askForPrices(api harness.API, percent string) {
	before := api.AwaitControl("prices.json")
	api.Do("local", "fault", "spot-prices", percent)
	due := api.AwaitControl("prices.json")
	api.Until("the sweep has asked for prices", func() bool {
		now := api.AwaitControl("prices.json")
		return now != before && (now != due || strings.Contains(api.Logs(), "prices were not refreshed") || strings.Contains(now, "as_of"))
	})
}

func TestVerifyPassesAndCleansUp(t *testing.T) {
	t.Parallel()
	c := withPodman(t)
	buildImage(c, "v1")
	api := c.API()
	askForPrices(api, "90")
	c.Do("local", "fault", "disk-quota", "500")

	report := verify(c, 0, "--gpu", "H100", "--image", "localhost/job:latest")
	assert.ElementsMatch(t, needOwnVM, report.with("skipped"))
	assert.Len(t, report.with("passed"), len(report.Checks)-len(needOwnVM))
	assert.Len(t, report.Starts, 9, "each job that ran its command")
	require.Len(t, report.Speeds, 2)
	for _, speed := range report.Speeds {
		assert.GreaterOrEqual(t, speed.Bytes, int64(16e6), speed.Direction)
		assert.Positive(t, speed.Seconds, speed.Direction)
	}
	assertNothingIsLeft(api)

	page := c.Read(report.ID + ".md")
	assert.Contains(t, page, "| passed | notice |")
	for _, secret := range []string{api.Vars["MAYFLY_LOCAL_TOKEN"], api.Vars["MAYFLY_PROJECT"], "127.0.0.1", "@"} {
		assert.NotContains(t, page, secret)
	}
}

// The checks that this leaves out are made to fail in their own package, by changing the evidence.
func TestVerifyFailsForEachThingThatTheCloudGetsWrong(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	api := c.API()
	askForPrices(api, "1000")
	c.Do("local", "fault", "disk-quota", "500")
	for _, fault := range []string{
		"no-notice", "no-image-names", "template-disks", "any-reservation", "forget-request-ids", "drop-audit",
		"keep-parts", "crowded-writes", "monitoring-down",
	} {
		c.Do("local", "fault", fault)
	}
	shell(c, `printf not-for-the-report | mayfly local secret mayfly-verify-absent`)
	api.OK(http.MethodPatch, "/storage/v1/b/$MAYFLY_DATA_BUCKET", `{"softDeletePolicy": {"retentionDurationSeconds": "604800"}}`)

	report := verify(c, 3, "--gpu", "L4", "--report", "report.md")
	assert.ElementsMatch(t, []string{
		"spot-prices", "notice", "gpu-boot", "vm-image", "disk-size", "refusal", "vm-options", "request-id", "audit-log",
		"compose", "parallel-writes", "gpu-metrics", "missing-secret", "soft-delete",
	}, report.with("failed"), "%+v", report.Checks)
	assert.NotContains(t, c.Read("report.md"), "not-for-the-report")
	assertNothingIsLeft(api)
}

func TestVerifyRunsNoOtherJobIfTheFirstFails(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("local", "up", "--sweep", "0s")
	c.Do("local", "fault", "broken-gpu", "all")
	api := c.API()
	api.Call(http.MethodDelete, "/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o/last-sweep.json", "")

	report := verify(c, 3)
	assert.ElementsMatch(t, []string{"first-job", "sweep"}, report.with("failed"), "%+v", report.Checks)
	assert.Subset(t, report.with("not observed"), []string{"boot-time", "notice", "disk-size", "audit-log"})
	assert.Len(t, harness.Decode[[]harness.Status](t, c.Do("list", "--json")), 1)
	assertNothingIsLeft(api)
}

func TestVerifyBlamesNoAssumptionForALackOfVMs(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("local", "fault", "no-machine", "all")
	c.API().AwaitControl("last-sweep.json")
	report := verify(c, 3)
	assert.Empty(t, report.with("failed"), "%+v", report.Checks)
	assert.Contains(t, report.with("not observed"), "first-job")
}

func TestVerifyCreatesNothingUntilAllIsInPlace(t *testing.T) {
	t.Parallel()
	c := harness.NewInProcess(t)
	api := c.API()
	for said, args := range map[string][]string{
		"add --yes":               {},
		"is not a model":          {"--yes", "--gpu", "H100:8"},
		"H1000":                   {"--yes", "--gpu", "H1000"},
		"image":                   {"--yes", "--image", "not an image"},
		"like client=acme":        {"--yes", "--label", "client"},
		"above zero":              {"--yes", "--wait", "0s"},
		"cannot write no/such.md": {"--yes", "--report", "no/such.md"},
	} {
		assert.Contains(t, c.Expect(2, append([]string{"verify"}, args...)...).Stderr, said)
	}
	assert.Regexp(t, `(?s)preempt +e2-standard-2 +2 .*budgets add up to \$0\.\d\d`, c.Do("verify", "--dry-run"))

	c.Do("local", "up", "--caps", "{label: client, label_required: true}")
	assert.Contains(t, c.Expect(2, "verify", "--yes").Stderr, "--label client=VALUE")

	c.Do("local", "fault", "zero-quota")
	c.Do("local", "fault", "disk-quota", "250")
	c.Do("pause")
	refused := c.Expect(3, "verify", "--yes", "--gpu", "L4", "--label", "client=us").Stderr
	for _, fix := range []string{"nothing was created", "--quota-id PREEMPTIBLE-NVIDIA-L4-GPUS", "--quota-id SSD-TOTAL-GB", "fix: mayfly resume"} {
		assert.Contains(t, refused, fix)
	}
	assert.Zero(t, api.VMsRequested())
	assert.Empty(t, api.Names("$MAYFLY_CONTROL_BUCKET", "records/"))
}

// startVerify returns once the first job has a VM, whose agent is kept from starting.
func startVerify(c *harness.Cloud) *harness.Process {
	c.Do("local", "fault", "hold-boot")
	running := c.Start("verify", "--yes", "--report", "report.md")
	c.Until("a VM runs", func() bool {
		return slices.ContainsFunc(c.Resources(), func(r harness.Resource) bool { return r.Status == "RUNNING" })
	})
	return running
}

func TestAnInterruptedVerifyLeavesNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	running := startVerify(c)
	require.NoError(t, running.Process.Signal(os.Interrupt))
	running.Expect(130)
	assertNothingIsLeft(c.API())
	assert.Contains(t, c.Read("report.md"), "1 passed, 0 failed", "only the clean-up was seen")
}

func TestAKilledVerifyHasSaidHowToCleanUp(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	running := startVerify(c)
	require.NoError(t, running.Process.Kill())
	commands := regexp.MustCompile(`(?m)^  mayfly (.*=(verify-\S+).*)$`).FindAllStringSubmatch(running.Result().Stderr, -1)
	require.Len(t, commands, 2)
	id := commands[0][2] + "-first"

	// Left alone, the job has a bound on its cost and a date for its data.
	api := c.API()
	record := api.AwaitControl(api.Names("$MAYFLY_CONTROL_BUCKET", "records/")[0])
	assert.Regexp(t, `"retain": ?"6h"`, record)
	assert.Regexp(t, `"budget": ?"?\$?0\.0\d`, record)

	c.Do(strings.Fields(commands[0][1])...)
	c.Finish(id, 4)
	c.Do(strings.Fields(commands[1][1])...)
	assertNothingIsLeft(api)
}

func TestVerifyNamesAVMThatCannotBeDeleted(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("local", "fault", "delete-fails")
	c.Do("local", "fault", "hold-boot")
	result := c.Expect(3, "verify", "--yes", "--wait", "20s")
	assert.Regexp(t, `FAILED +clean-up +.*the vm mf-local-\S+ in us-central1-. still bills`, result.Stdout)
	assert.Regexp(t, `(?s)Something may be left, and bill.*mayfly cancel --label`, result.Stderr)
}
