package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestTheVMThatIsCreated(t *testing.T) {
	c := newCloud(t)
	c.Submit("shape", "gpu: H100:8\ndisk: 500GB\ntimeout: 2h"+gated)
	c.AwaitFile("trace", "started")
	api := c.API()
	path := api.VMPath("shape")
	type seconds struct{ Seconds string }
	vm := harness.Decode[struct {
		MachineType string
		Labels      map[string]string
		Metadata    struct{ Items []struct{ Key string } }
		Disks       []struct{ AutoDelete bool }
		Scheduling  struct {
			ProvisioningModel, InstanceTerminationAction string
			MaxRunDuration, PreemptionNoticeDuration     seconds
		}
	}](t, api.OK(http.MethodGet, path, ""))

	assert.True(t, strings.HasSuffix(vm.MachineType, "/zones/us-central1-a/machineTypes/a3-highgpu-8g"), vm.MachineType)
	labels := map[string]string{"managed-by": "mayfly", "mayfly-deployment": "local", "mayfly-job": "shape", "mayfly-launch": "1"}
	assert.Equal(t, labels, vm.Labels, "the template's labels are kept")
	assert.Equal(t, []struct{ Key string }{{"block-project-ssh-keys"}, {"enable-oslogin"}, {"mayfly-assignment"}, {"startup-script"}}, vm.Metadata.Items)
	assert.Equal(t, "SPOT", vm.Scheduling.ProvisioningModel)
	assert.Equal(t, "DELETE", vm.Scheduling.InstanceTerminationAction)
	assert.Equal(t, seconds{"10800"}, vm.Scheduling.MaxRunDuration)
	assert.Equal(t, seconds{"120"}, vm.Scheduling.PreemptionNoticeDuration)
	assert.Len(t, vm.Disks, 17)
	assert.NotContains(t, vm.Disks, struct{ AutoDelete bool }{false})

	disk := harness.Decode[struct {
		SizeGb string
		Labels map[string]string
	}](t, api.OK(http.MethodGet, strings.Replace(path, "/instances/", "/disks/", 1), ""))
	assert.Equal(t, labels, disk.Labels)
	assert.Equal(t, "100", disk.SizeGb, "the local SSDs hold the 500 GB")
}

func TestEveryKindOfMachineIsAccepted(t *testing.T) {
	c := newCloud(t)
	var ids []string
	for i, job := range []string{"gpu: none", "gpu: T4:2", "gpu: L4", "gpu: A100", "gpu: A100-80GB", "gpu: H100:8\nregions: [us-east4]"} {
		ids = append(ids, fmt.Sprintf("job-%d", i))
		c.API().Publish("", fmt.Sprintf("id: job-%d\n%s\ncapacity: on-demand\nrun: [\"true\"]", i, job))
	}
	for _, id := range ids {
		assert.Equal(t, "on-demand", c.Finish(id, succeeded).Attempts[0].Capacity, id)
	}
	assert.Equal(t, len(ids), c.API().VMsRequested())
}

func TestStockoutMovesOn(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Do("local", "fault", "stockout", "us-central1-a")
		c.Do("local", "fault", "stockout", "us-central1-b")
		c.Submit("next-zone", "run: echo ran")
		status := c.Finish("next-zone", succeeded)
		require.Len(t, status.Attempts, 1, "a launch that got no VM is not an attempt")
		assert.Equal(t, "us-central1-c", status.Attempts[0].Zone)
		assert.InDelta(t, 6.3262/60, status.CostUSD, 0.0001)

		c.Do("local", "fault", "stockout", "all")
		c.Submit("falls-back", "gpu: A100\nregions: [europe-west4]\ncapacity: [spot, on-demand]\nrun: echo ran")
		attempt := c.Finish("falls-back", succeeded).Attempts[0]
		assert.Equal(t, "europe-west4-a on-demand", attempt.Zone+" "+attempt.Capacity)
	})
}

func TestNoticeIsDroppedWhereRefused(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "no-notice")
	c.Submit("job", gated)
	c.AwaitFile("trace", "started 1")
	// The VM's own notice is none: the flag and the shutdown come together.
	c.Do("local", "preempt", "job")
	c.AwaitFile("trace", "started 2")
	c.Write("go", "")
	status := c.Finish("job", succeeded)
	assert.Equal(t, []string{"preempted", "succeeded"}, status.Outcomes())
	assert.Equal(t, "us-central1-a", status.Attempts[0].Zone)
}

func TestSweepReapsOrphansAndNothingElse(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	api := c.API()
	const zone = "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a"
	create := func(name, deployment string) {
		// Without autoDelete, so that the disk is left behind too.
		api.OK(http.MethodPost, zone+"/instances?sourceInstanceTemplate=global/instanceTemplates/mayfly-local-g2-standard-us-central1", fmt.Sprintf(
			`{"name":%q,"labels":{"mayfly-deployment":%q},"disks":[{"boot":true,"initializeParams":{"labels":{"mayfly-deployment":%[2]q}}}]}`, name, deployment))
	}
	others := map[string]string{"mf-local-2-aaaaaaaaaaaaaaaa-1-0": "local-2", "somebody-elses": "local", "mf-local-bbbbbbbbbbbbbbbb-1-0": "copied"}
	for name, deployment := range others {
		create(name, deployment)
	}
	const orphan = "mf-local-aaaaaaaaaaaaaaaa-1-0"
	create(orphan, "local")

	c.Until("the orphan's disk is gone", func() bool {
		status, _ := api.Call(http.MethodGet, zone+"/disks/"+orphan, "")
		return status == http.StatusNotFound
	})
	for name := range others {
		assert.Contains(t, api.OK(http.MethodGet, zone+"/instances/"+name, ""), `"RUNNING"`)
	}
	c.Do("local", "fault", "unreachable", "us-central1-a")
	assert.Contains(t, c.Expect(cloudTrouble, "resources").Stderr, "incomplete")
}

func TestAVMWithBrokenGPUsIsReplaced(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "broken-gpu", "us-central1-a")
	c.Submit("job", "setup: sleep 0.1\nrun: echo ran")
	status := c.Finish("job", succeeded)
	assert.Equal(t, []string{"lost", "succeeded"}, status.Outcomes(), "and no retry is spent")
	assert.Equal(t, "ran\n", c.Do("logs", "job"))
	for _, phase := range []string{"create", "boot", "setup"} {
		assert.Positive(t, status.Attempts[1].ColdStart[phase], phase)
	}
	assert.Regexp(t, `Start of attempt 2: create .*s, boot .*s, fetch .*s, restore .*s, setup`, c.Do("status", "job"))
}

func TestAJobKeepsItsVMImageWhileThatExists(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	const images = "/compute/v1/projects/$MAYFLY_PROJECT/global/images"
	c.Submit("job", gated)
	for attempt, change := range [][3]string{
		{http.MethodPost, images, `{"name": "mayfly-2", "family": "mayfly"}`},
		{http.MethodDelete, images + "/mayfly-1"},
	} {
		c.Await("job", "runs", func(s harness.Status) bool { return s.State == "running" && len(s.Attempts) == attempt+1 })
		api.OK(change[0], change[1], change[2])
		c.Do("local", "preempt", "job", "--notice", "0s")
	}
	c.Write("go", "")
	var used []string
	for _, attempt := range c.Finish("job", succeeded).Attempts {
		used = append(used, strings.TrimPrefix(attempt.VMImage, "projects/loopback/global/images/"))
	}
	assert.Equal(t, []string{"mayfly-1", "mayfly-1", "mayfly-2"}, used)
}

func TestAWorkerHasOnlyItsOwnRights(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `run: echo "$GCE_METADATA_HOST" > "$HOST/metadata"; sleep 600`)
	c.AwaitFile("metadata", "\n")
	request, err := http.NewRequest(http.MethodGet, "http://"+strings.TrimSpace(c.Read("metadata"))+"/computeMetadata/v1/instance/service-accounts/default/token", nil)
	require.NoError(t, err)
	request.Header.Set("Metadata-Flavor", "Google")
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	var token struct {
		AccessToken string `json:"access_token"`
	}
	require.NoError(t, json.NewDecoder(reply.Body).Decode(&token))

	worker := c.API()
	vm := worker.VMPath("job")
	worker.Vars["MAYFLY_LOCAL_TOKEN"] = token.AccessToken
	worker.Put("mine", "")
	for _, call := range [][2]string{
		{http.MethodDelete, vm},
		{http.MethodPost, "/upload/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o?uploadType=media&name=x"},
		{http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/$MAYFLY_SUBMIT_TOPIC:publish"},
	} {
		status, _ := worker.Call(call[0], call[1], "")
		assert.Equal(t, http.StatusForbidden, status, call)
	}
}
