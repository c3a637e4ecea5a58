package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

const neighbourZone = "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a"

// cloneDeployment copies the built-in deployment's resources under another name, and returns a submitter of the copy.
func cloneDeployment(api harness.API, name string) *harness.Cloud {
	const pubsub, templates = "/v1/projects/$MAYFLY_PROJECT/", "/compute/v1/projects/$MAYFLY_PROJECT/global/instanceTemplates"
	rename := strings.NewReplacer("mayfly-local-", "mayfly-"+name+"-", `"local"`, `"`+name+`"`, "/local/", "/"+name+"/").Replace
	get := func(path string) string { return rename(api.OK(http.MethodGet, path, "")) }
	for _, topic := range []string{"submit", "operator", "results", "hints", "rechecks", "sweep", "dead-letter"} {
		api.OK(http.MethodPut, rename(pubsub+"topics/mayfly-local-"+topic), "{}")
	}
	for _, bucket := range []string{"control", "data"} {
		api.OK(http.MethodPost, "/storage/v1/b", rename(`{"name": "loopback-mayfly-local-`+bucket+`"}`))
	}
	api.OK(http.MethodPost, rename("/upload/storage/v1/b/loopback-mayfly-local-control/o?uploadType=media&name=deployment.json"), rename(api.AwaitControl("deployment.json")))
	api.OK(http.MethodPost, templates, get(templates+"/mayfly-local-a3-highgpu-us-central1"))
	for _, subscription := range []string{"submit", "operator", "hints", "rechecks", "sweep"} {
		path := pubsub + "subscriptions/mayfly-local-" + subscription
		api.OK(http.MethodPut, rename(path), get(path))
	}
	api.Do("connect", "--name", name)
	submitter := *api.Cloud
	submitter.Env = append(slices.Clone(api.Env), "MAYFLY_PROFILE="+name)
	return &submitter
}

func awaitTwoSweeps(api harness.API, bucket string) {
	generations := map[string]bool{}
	api.Until("two whole sweeps have passed", func() bool {
		if status, object := api.Call(http.MethodGet, "/storage/v1/b/"+bucket+"/o/"+url.PathEscape("last-sweep.json"), ""); status == http.StatusOK {
			generations[harness.Decode[struct{ Generation string }](api.T, object).Generation] = true
		}
		return len(generations) > 3
	})
}

func TestTwoDeploymentsInOneProjectLeaveEachOtherAlone(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "500ms")
	api := c.API()
	// Its VMs' names start as ours do, and its job has our job's ID.
	other := cloneDeployment(api, "local-2")
	c.Submit("job", gated)
	other.Submit("job", gated)
	other.Submit("theirs", gated)
	c.AwaitFile("trace", strings.Repeat("started 1\n", 3))
	assert.Len(t, c.Resources(), 2)

	c.Do("pause")
	assert.Equal(t, []string{"job"}, idsOf(t, c.Do("cancel", "--all", "--json")))
	c.Finish("job", cancelled)
	assert.Equal(t, "[]\n", c.Do("reap", "--json"))
	for _, bucket := range []string{"loopback-mayfly-local-control", "loopback-mayfly-local-2-control"} {
		awaitTwoSweeps(api, bucket)
	}
	assert.Len(t, other.Resources(), 4)

	for _, command := range []string{"pause", "resume", "cancel --all", "dead-letters"} {
		assert.Contains(t, other.Expect(cloudTrouble, strings.Fields(command)...).Stderr, "Only the deployment's operators")
	}
	other.Do("run", "--", "true")
	c.Write("go", "")
	for _, id := range []string{"job", "theirs"} {
		assert.Equal(t, []string{"succeeded"}, other.Finish(id, succeeded).Outcomes())
	}
}

func createLabelledVM(api harness.API, name, deployment string) {
	// Without autoDelete, so that the disk is left behind too.
	api.OK(http.MethodPost, neighbourZone+"/instances?sourceInstanceTemplate=global/instanceTemplates/mayfly-local-g2-standard-us-central1", fmt.Sprintf(
		`{"name":%q,"labels":{"mayfly-deployment":%q},"disks":[{"boot":true,"initializeParams":{"labels":{"mayfly-deployment":%[2]q}}}]}`, name, deployment))
	api.Until(name+" runs", func() bool {
		return strings.Contains(api.OK(http.MethodGet, neighbourZone+"/instances/"+name, ""), `"RUNNING"`)
	})
}

func standings(c *harness.Cloud, args ...string) map[string]string {
	found := map[string]string{}
	for _, r := range harness.Decode[[]struct {
		Kind, Name, Standing string
		Orphan               bool
	}](c.T, c.Do(append(args, "--json")...)) {
		assert.Equal(c.T, r.Standing == "orphan", r.Orphan)
		found[r.Kind+" "+r.Name] = r.Standing
	}
	return found
}

func TestOrphansAreMarkedAndOnlyTheyAreReaped(t *testing.T) {
	api := newCloud(t).DrivenBy("events only").API()
	api.Submit("job", gated)
	api.AwaitFile("trace", "started")
	api.Do("local", "fault", "hold-boot")
	owned := api.Resources()[0].Name
	const orphan = "mf-local-aaaaaaaaaaaaaaaa-1-0"
	want := map[string]string{}
	for name, standing := range map[string]string{owned: "owned", orphan: "orphan", owned + "-copy": "foreign", "mf-local-2-aaaaaaaaaaaaaaaa-1-0": "foreign"} {
		if want["vm "+name], want["disk "+name] = standing, standing; name != owned {
			createLabelledVM(api, name, "local")
		}
	}
	// The name of a launch that the job has not made, under another's label.
	unlabelled := strings.Replace(owned, "-1-0", "-2-0", 1)
	createLabelledVM(api, unlabelled, "local-2")

	assert.Equal(t, map[string]string{"vm " + orphan: "orphan"}, standings(api.Cloud, "reap", "--dry-run"))
	assert.Equal(t, want, standings(api.Cloud, "resources"))
	assert.Equal(t, map[string]string{"vm " + orphan: "orphan"}, standings(api.Cloud, "reap"))
	api.Until("the orphan's disk is loose", func() bool { return standings(api.Cloud, "reap", "--dry-run")["disk "+orphan] != "" })

	api.Do("local", "up", "--sweep", "200ms")
	delete(want, "vm "+orphan)
	delete(want, "disk "+orphan)
	api.Until("the orphan's disk is gone", func() bool { return len(api.Resources()) == len(want) })
	awaitTwoSweeps(api, "$MAYFLY_CONTROL_BUCKET")
	assert.Equal(t, want, standings(api.Cloud, "resources"))
	assert.Contains(t, api.OK(http.MethodGet, neighbourZone+"/instances/"+unlabelled, ""), `"RUNNING"`)
}

func TestAForeignVMThatHoldsALaunchsNameSurvivesTheJob(t *testing.T) {
	api := sweptCloud(t)
	name := protocol.Node{JobID: "job", Launch: 1}.VMName("local").String()
	createLabelledVM(api, name, "somebody-else")
	api.Submit("job", "regions: [us-central1]"+gated)
	api.Until("the name is found taken", func() bool { return strings.Contains(api.Logs(), "lacks the label") })
	api.Do("cancel", "job")
	api.Await("job", "is cancelled", func(s harness.Status) bool { return s.State == "cancelled" })
	awaitTwoSweeps(api, "$MAYFLY_CONTROL_BUCKET")
	assert.Contains(t, api.OK(http.MethodGet, neighbourZone+"/instances/"+name, ""), `"RUNNING"`)
	api.OK(http.MethodGet, neighbourZone+"/disks/"+name, "")
}
