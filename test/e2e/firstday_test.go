package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/doctor"
	"mayfly.dev/mayfly/internal/laptop/prepare"
	"mayfly.dev/mayfly/test/harness"
)

const (
	computePath       = "/compute/v1/projects/loopback"
	quotaRequestsPath = "/v1/projects/loopback/locations/global/quotaPreferences?$userProject=loopback"
)

func emptyProject(t *testing.T, faults ...string) harness.API {
	api := newCloud(t).API()
	for _, fault := range append(faults, "empty-project") {
		api.Do(append([]string{"local", "fault"}, strings.Fields(fault)...)...)
	}
	return api
}

// prepareProject does all of a deploy that comes before Terraform's apply, and returns what it said and asked.
// Without answers, nobody may be asked.
func prepareProject(api harness.API, o prepare.Options, answers ...bool) (string, error) {
	ctx := api.T.Context()
	var said strings.Builder
	o.Say = func(format string, args ...any) { fmt.Fprintf(&said, format+"\n", args...) }
	o.Show = func(f doctor.Finding) { o.Say("%+v", f) }
	if len(answers) > 0 {
		o.Ask = func(question string) (answer bool) {
			require.NotEmpty(api.T, answers, question)
			o.Say("%s", question)
			answer, answers = answers[0], answers[1:]
			return answer
		}
	}
	site, err := deploy.NewSite(ctx, cloudapi.WithToken(api.Vars["MAYFLY_LOCAL_ENDPOINT"], api.Vars["MAYFLY_LOCAL_TOKEN"]), "loopback", "main")
	require.NoError(api.T, err)
	variables, err := deploy.ParseVariables([]string{"us-central1"}, nil)
	require.NoError(api.T, err)
	preparation, err := prepare.Project(ctx, site, variables, o)
	if err == nil {
		err = preparation.Carry(ctx)
		require.NoError(api.T, preparation.Unfiled())
	}
	assert.Empty(api.T, answers, said.String())
	return said.String(), err
}

// changes returns the last part of the path of each call that created or altered something.
func changes(api harness.API) (made []string) {
	for _, call := range api.Calls() {
		path, _, _ := strings.Cut(call.URL, "?")
		onlyAsks := strings.Contains(path, ":test") || strings.Contains(path, ":get")
		if call.Caller == "owner" && call.Method != http.MethodGet && call.Method != http.MethodDelete && !onlyAsks {
			made = append(made, path[strings.LastIndexByte(path, '/')+1:])
		}
	}
	return made
}

func requestedQuotas(api harness.API) map[string]string {
	list := harness.Decode[struct {
		QuotaPreferences []struct {
			QuotaID     string
			QuotaConfig struct{ PreferredValue string }
		}
	}](api.T, api.OK(http.MethodGet, quotaRequestsPath, ""))
	values := map[string]string{}
	for _, p := range list.QuotaPreferences {
		name, _, _ := strings.Cut(p.QuotaID, "-per-project")
		values[name] = p.QuotaConfig.PreferredValue
	}
	return values
}

// leftOfBuilds asks Compute itself.
func leftOfBuilds(api harness.API) (left []string) {
	const name = "build-mayfly-image"
	for _, path := range []string{"/aggregated/instances", "/aggregated/disks", "/global/networks/" + name, "/regions/us-central1/routers/" + name} {
		if status, reply := api.Call(http.MethodGet, computePath+path, ""); status != http.StatusNotFound && strings.Contains(reply, name) {
			left = append(left, filepath.Base(strings.TrimSuffix(path, name)))
		}
	}
	return left
}

func TestAnEmptyProjectIsPreparedByThreeAnswers(t *testing.T) {
	api := emptyProject(t)
	said, err := prepareProject(api, prepare.Options{}, true, true, true)
	require.NoError(t, err, said)
	assert.NotContains(t, said, "skipped", "each check waited for its API")
	assert.Contains(t, said, "owner@loopback.test")
	assert.Equal(t, map[string]string{"GPUS-ALL-REGIONS": "8", "PREEMPTIBLE-NVIDIA-H100-GPUS": "8", "SSD-TOTAL-GB": "2000"}, requestedQuotas(api))
	api.OK(http.MethodGet, computePath+"/global/images/family/mayfly", "")
	assert.Subset(t, changes(api), strings.Fields("networks subnetworks routers firewalls instances images"))
	assert.Empty(t, leftOfBuilds(api))
	for _, call := range api.Calls() {
		if call.Caller == "owner" && !strings.Contains(call.URL, "/images/family/") {
			require.NoError(t, harness.CheckCall(call))
		}
	}

	before := changes(api)
	said, err = prepareProject(api, prepare.Options{BuildImage: true, Quota: []placement.GPUs{{Model: "H100", Count: 8}}})
	require.NoError(t, err)
	assert.Contains(t, said, "Google has yet to answer")
	assert.Equal(t, before, changes(api), "nothing is done twice")

	_, err = prepareProject(api, prepare.Options{Quota: []placement.GPUs{{Model: "H100", Count: 16}}})
	require.NoError(t, err)
	assert.Equal(t, "16", requestedQuotas(api)["GPUS-ALL-REGIONS"], "a request is raised, as a quota can have only one")
}

func TestAScriptGetsNoImageOrQuotaThatItDidNotAskFor(t *testing.T) {
	api := emptyProject(t)
	_, err := prepareProject(api, prepare.Options{})
	require.ErrorContains(t, err, "--build-image")
	assert.Empty(t, changes(api))

	said, err := prepareProject(api, prepare.Options{BuildImage: true})
	require.NoError(t, err, said)
	assert.Contains(t, said, "--request-quota")
	assert.Empty(t, requestedQuotas(api))
}

func TestANoIsRespected(t *testing.T) {
	api := emptyProject(t)
	_, err := prepareProject(api, prepare.Options{}, false)
	require.ErrorContains(t, err, "the project is as it was")
	assert.Empty(t, changes(api))
	_, err = prepareProject(api, prepare.Options{}, true, false)
	require.ErrorContains(t, err, "needs an image")
	assert.Equal(t, []string{"services:batchEnable"}, changes(api))
	_, err = prepareProject(api, prepare.Options{}, true, false)
	require.NoError(t, err)
	assert.Empty(t, requestedQuotas(api))
}

func TestWhatIsMissingIsNamedBeforeAnythingIsCreated(t *testing.T) {
	enabled := []string{"services:batchEnable"}
	for fault, c := range map[string]struct {
		fix     string
		changes []string
	}{
		"signed-out":       {"gcloud auth application-default login", nil},
		"no-permission":    {"--role roles/pubsub.admin", nil},
		"org-policy":       {"gcloud org-policies reset gcp.resourceLocations", nil},
		"no-billing":       {"gcloud billing projects link loopback", enabled}, // Google refuses that call.
		"no-networks-left": {"--quota-id NETWORKS-per-project --preferred-value 6", enabled},
		"disk-quota 50":    {"SSD-TOTAL-GB-per-project-region --dimensions region=us-central1 --preferred-value 100", enabled},
		"free-trial":       {"upgrade a free trial", enabled},
	} {
		t.Run(fault, func(t *testing.T) {
			api := emptyProject(t, fault)
			said, err := prepareProject(api, prepare.Options{BuildImage: true, Quota: []placement.GPUs{{Model: "L4", Count: 1}}})
			require.Error(t, err, said)
			assert.Contains(t, said+err.Error(), c.fix)
			if fault == "signed-out" {
				return // Nothing answers.
			}
			assert.Equal(t, c.changes, changes(api))
		})
	}
}

func TestChecksCanBeSkipped(t *testing.T) {
	api := newCloud(t).API()
	api.Do("local", "fault", "org-policy")
	_, err := prepareProject(api, prepare.Options{})
	require.ErrorContains(t, err, "--skip-checks")
	_, err = prepareProject(api, prepare.Options{SkipChecks: true})
	assert.NoError(t, err)
}

func TestDeployRefusesBadInputWithoutACloud(t *testing.T) {
	c := newUser(t)
	for args, said := range map[string]string{
		"--request-quota H10:8": `did you mean "H100"`, "--request-quota H100:0": "a model and a count", "--request-quota none": "no GPU",
		"--email nobody": "not an address", `--var submitters=["group:ml@example.com"]`: "only an example",
	} {
		assert.Contains(t, c.Expect(badInput, strings.Fields("deploy --yes --region us-central1 "+args)...).Stderr, said)
	}
	assert.NoDirExists(t, c.Home)
}

// signalBuild signals an image build whose VM is starting.
func signalBuild(api harness.API, signal os.Signal) harness.Result {
	api.Do("local", "fault", "hold-create")
	build := api.Start("image", "build", "--zone", "us-central1-a")
	api.Until("the build has a VM", func() bool { return slices.Contains(leftOfBuilds(api), "instances") })
	require.NoError(api.T, build.Process.Signal(signal))
	if signal == os.Interrupt {
		api.Until("it tries to delete the VM", func() bool {
			return slices.ContainsFunc(api.Calls(), func(call harness.Call) bool { return call.Method == http.MethodDelete })
		})
		api.Do("local", "fault", "clear")
	}
	defer api.Do("local", "fault", "clear")
	return build.Result()
}

func TestAnInterruptedImageBuildLeavesNothing(t *testing.T) {
	api := newCloud(t).API()
	assert.Equal(t, 130, signalBuild(api, os.Interrupt).Status)
	assert.Empty(t, leftOfBuilds(api))
}

func TestWhatAKilledImageBuildLeavesIsNamedAndRemoved(t *testing.T) {
	api := newCloud(t).API()
	const clean = "mayfly image clean"
	all := []string{"instances", "disks", "networks", "routers"}
	assert.Contains(t, signalBuild(api, os.Kill).Stderr, clean, "it said so beforehand")

	said, err := prepareProject(api, prepare.Options{})
	require.NoError(t, err)
	for _, part := range []string{"the VM build-mayfly-image-", "the disk build-mayfly-image-", "the network build-mayfly-image", clean} {
		assert.Contains(t, said, part)
	}
	assert.Contains(t, api.Expect(cloudTrouble, "image", "build", "--zone", "us-east4-a").Stderr, "another build is under way")
	assert.Equal(t, all, leftOfBuilds(api), "it may be a colleague's")
	_, err = prepareProject(api, prepare.Options{WasKilled: true})
	require.NoError(t, err)
	assert.Empty(t, leftOfBuilds(api))

	signalBuild(api, os.Kill)
	api.Do("image", "clean")
	assert.Empty(t, leftOfBuilds(api))
}

func TestABuildThatCannotCleanUpSaysSo(t *testing.T) {
	api := newCloud(t).API()
	api.Do("local", "fault", "delete-fails")
	said := api.Expect(succeeded, "image", "build", "--zone", "us-central1-a").Stderr
	assert.Regexp(t, `(?s)may bill.*delete the VM build-mayfly-image-.*mayfly image clean`, said)
	assert.NotContains(t, leftOfBuilds(api), "routers", "the NAT goes all the same")
}

func TestANetworkThatWasMadeByHandIsUsedAndStays(t *testing.T) {
	api := newCloud(t).API()
	api.OK(http.MethodPost, computePath+"/global/networks", `{"name": "mayfly-image-build"}`)
	api.Until("the network is ready", func() bool {
		status, _ := api.Call(http.MethodPost, computePath+"/regions/us-central1/subnetworks",
			`{"name": "mayfly-image-build", "network": "projects/loopback/global/networks/mayfly-image-build"}`)
		return status == http.StatusOK
	})
	before := len(changes(api))
	api.Do("image", "build", "--zone", "us-central1-a")
	api.Do("image", "clean")
	assert.Equal(t, []string{"instances", "images"}, changes(api)[before:])
	api.OK(http.MethodGet, computePath+"/regions/us-central1/subnetworks/mayfly-image-build", "")
}

func TestTheOnlySavedProfileNeedsNoVariable(t *testing.T) {
	api := newCloud(t).API()
	makeBucket(api, "loopback", mainControl)
	makeBucket(api, "loopback", mainData)
	describeMain(api)
	api.Env = append(api.Env, "MAYFLY_PROFILE=")
	assert.Contains(t, api.Expect(cloudTrouble, "list").Stderr, "no profile is chosen")
	assert.Contains(t, api.Expect(succeeded, "connect", "--local").Stderr, "Commands now use it")
	assert.Contains(t, api.Expect(succeeded, "list").Stderr, "Using the deployment main in loopback")

	profiles := filepath.Join(api.Home, "profiles")
	require.NoError(t, os.Link(filepath.Join(profiles, "main.json"), filepath.Join(profiles, "other.json")))
	assert.Contains(t, api.Expect(cloudTrouble, "list").Stderr, "one of your deployments: main, other")
}
