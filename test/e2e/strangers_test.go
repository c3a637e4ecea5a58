package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/test/harness"
)

// The buckets that the deployment "main" would have.
const (
	stateBucket = "loopback-mayfly-state"
	mainControl = "loopback-mayfly-main-control"
	mainData    = "loopback-mayfly-main-data"
)

const notOurs = " belongs to another project"

func makeBucket(api harness.API, project, name string) {
	api.OK(http.MethodPost, "/storage/v1/b?project="+project, `{"name": "`+name+`"}`)
}

func putObject(api harness.API, bucket, name, content string) {
	api.OK(http.MethodPost, "/upload/storage/v1/b/"+bucket+"/o?uploadType=media&name="+url.QueryEscape(name), content)
}

// describeMain writes what "connect" reads.
func describeMain(api harness.API) {
	d := localcloud.Deployment()
	d.Name, d.ControlBucket, d.DataBucket, d.SubmitTopic = "main", mainControl, mainData, "mayfly-main-submit"
	description, err := json.Marshal(d)
	require.NoError(api.T, err)
	putObject(api, mainControl, "deployment.json", string(description))
}

func TestAStrangersStateBucketIsNotBelieved(t *testing.T) {
	api := newCloud(t).API()
	makeBucket(api, "stranger", stateBucket)
	putObject(api, stateBucket, "main/settings.json", `{"version": 1, "variables": {"regions": ["us-east4"]}}`)

	for _, args := range [][]string{{"deploy", "--yes", "--region", "us-central1"}, {"destroy", "--yes"}} {
		assert.Contains(t, api.Expect(cloudTrouble, args...).Stderr, "gs://"+stateBucket+notOurs)
	}
	failsAlone(api.Cloud, "buckets", "gs://"+stateBucket+notOurs, "another project", beforeDeploy...)
	for _, call := range api.Calls() {
		assert.NotContains(t, call.URL, "/b/"+stateBucket+"/o/", "nothing of theirs is read")
	}
}

func TestAStrangersBucketIsNotTakenIntoADeployment(t *testing.T) {
	for _, bucket := range []string{mainControl, mainData} {
		t.Run(bucket, func(t *testing.T) {
			api := newCloud(t).API()
			makeBucket(api, "stranger", bucket)
			assert.Contains(t, api.Expect(cloudTrouble, "deploy", "--yes", "--region", "us-central1").Stderr, "gs://"+bucket+notOurs)
			status, _ := api.Call(http.MethodGet, "/storage/v1/b/"+stateBucket, "")
			assert.Equal(t, http.StatusNotFound, status, "nothing is created")
			failsAlone(api.Cloud, "buckets", "gs://"+bucket+notOurs, "--name", beforeDeploy...)

			makeBucket(api, "loopback", stateBucket)
			putObject(api, stateBucket, "main/settings.json", `{"version": 1, "variables": {"regions": ["us-central1"]}}`)
			assert.Contains(t, api.Expect(cloudTrouble, "destroy", "--yes", "--delete-data").Stderr, "gs://"+bucket+notOurs)
		})
	}
}

func TestConnectRefusesAStrangersDeployment(t *testing.T) {
	api := newCloud(t).API()
	makeBucket(api, "stranger", mainControl)
	makeBucket(api, "stranger", mainData)
	describeMain(api)
	assert.Contains(t, api.Expect(cloudTrouble, "connect").Stderr, notOurs)
	assert.NoDirExists(t, filepath.Join(api.Home, "profiles"))
}

func TestAProfileIsNotUsedOnceItsBucketIsAStrangers(t *testing.T) {
	api := newCloud(t).API()
	makeBucket(api, "loopback", mainControl)
	makeBucket(api, "loopback", mainData)
	describeMain(api)
	api.Do("connect")
	api.Env = append(api.Env, "MAYFLY_PROFILE=main")
	api.Do("list")

	api.OK(http.MethodDelete, "/storage/v1/b/"+mainData, "")
	assert.Contains(t, api.Expect(cloudTrouble, "list").Stderr, "gs://"+mainData+" does not exist")
	makeBucket(api, "stranger", mainData)
	api.Write("secret.py", "print('ours')")
	for _, args := range [][]string{{"submit", "--", "python", "secret.py"}, {"list"}, {"status", "job"}, {"logs", "job"}} {
		assert.Contains(t, api.Expect(cloudTrouble, args...).Stderr, "gs://"+mainData+notOurs)
	}
	assert.Empty(t, api.Names(mainData, ""))
	assert.Contains(t, runDoctor(api.Cloud, cloudTrouble).finding("buckets").Detail, notOurs)

	// The last release saved no project number.
	path := filepath.Join(api.Home, "profiles", "main.json")
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	fields := harness.Decode[map[string]json.RawMessage](t, string(saved))
	require.Contains(t, fields, "project_number")
	delete(fields, "project_number")
	saved, err = json.Marshal(fields)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, saved, 0o600))
	assert.Contains(t, api.Expect(cloudTrouble, "list").Stderr, notOurs)
}

func TestCallsDoNotCountAgainstAColleaguesUsualProject(t *testing.T) {
	c := newCloud(t)
	c.Write("job.yaml", "run: echo ran\ngpu: none\n")
	// Google's clients take this as they take the quota project that gcloud stores with a person's credentials.
	c.Env = append(c.Env, "GOOGLE_CLOUD_QUOTA_PROJECT=usual-project")
	assert.Equal(t, "ran\n", c.Start("run", "job.yaml").Expect(succeeded).Stdout)
	c.Start("dead-letters", "list").Expect(succeeded)
}
