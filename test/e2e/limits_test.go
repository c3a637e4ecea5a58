package e2e

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestAJobPastALimitIsRefusedAtEveryDoor(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	var variables strings.Builder
	for i := range 4097 {
		fmt.Fprintf(&variables, "V%d=,", i)
	}
	for limit, document := range map[string]string{
		"the limit is 120 KiB": "run: " + strings.Repeat("x", 121<<10),
		"limit of 32 levels":   "run: " + strings.Repeat("[", 50000),
		"limit of 1024 KiB":    "name: &a " + strings.Repeat("x", 60000) + "\nrun: [" + strings.Repeat("*a, ", 15000) + "]",
		"the limit is 4096":    "run: x\nenv: [" + variables.String() + "]",
	} {
		assert.Contains(t, c.Expect(badInput, "submit", c.Write("job.yaml", document)).Stderr, limit)
		assert.Contains(t, rejection(api, document), limit)
	}
	sparse(c, "huge", 101e9)
	assert.Contains(t, c.Expect(badInput, "submit", "--max-upload", "1TB", "--", "true").Stderr, "over the limit of 100 GB")
	assert.Zero(t, api.VMsRequested())
}

func TestJobsAtTheLimitsRun(t *testing.T) {
	c := newCloud(t)
	var variables strings.Builder
	for i := range 4096 {
		fmt.Fprintf(&variables, "VARIABLE_%d: value, ", i)
	}
	// JSON would escape each of these to six bytes, if it were let.
	c.API().Publish("", "id: long\nrun: 'echo ran # "+strings.Repeat("<&>", 40900)+"'", "id: many\nrun: env | grep -c ^VARIABLE_\nenv: {"+variables.String()+"}")
	for id, output := range map[string]string{"long": "ran\n", "many": "4096\n"} {
		c.Finish(id, succeeded)
		assert.Equal(t, output, c.Do("logs", id))
	}
}

func TestSecretsPastTheLimitFailTheJobAtOnce(t *testing.T) {
	c := newCloud(t)
	store := c.Command(harness.Binary("mayfly"), "local", "secret", "large")
	store.Stdin = strings.NewReader(strings.Repeat("x", 64<<10))
	store.Expect(0)
	job := "run: echo ran\nsecrets:\n"
	for i := range 40 {
		job += fmt.Sprintf("  KEY_%d: large\n", i)
	}
	c.Submit("job", job)
	status := c.Finish("job", jobFailed)
	assert.Equal(t, "dependency", status.Reason)
	assert.Contains(t, status.Message, "over the limit of 1024 KiB")
}

// headersOnly is an archive whose files have no content, whatever they claim.
func headersOnly(t *testing.T, headers ...tar.Header) string {
	var archive strings.Builder
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	for _, header := range headers {
		require.NoError(t, entries.WriteHeader(&header))
	}
	require.NoError(t, zipped.Close())
	return archive.String()
}

func TestTheVMRefusesABadArchiveThatAnEventNames(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	cases := map[string][2]string{
		"huge":     {headersOnly(t, tar.Header{Name: "zeros", Size: 101e9}), "over the limit of 100 GB"},
		"cut":      {headersOnly(t, tar.Header{Name: "short", Size: 1000}), "not a whole tar.gz archive"},
		"absolute": {headersOnly(t, tar.Header{Name: c.Dir + "/escaped"}), "outside its folder"},
		"linked":   {headersOnly(t, tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: c.Dir}, tar.Header{Name: "out/escaped"}), "escapes"},
	}
	for id, bad := range cases {
		api.Publish("", fmt.Sprintf("id: %s\nrun: echo ran\nworkdir: %s", id, api.Put(id+".tar.gz", bad[0])))
	}
	for id, bad := range cases {
		status := c.Finish(id, jobFailed)
		assert.Equal(t, "dependency", status.Reason, id)
		assert.Contains(t, status.Message, bad[1])
		assert.Len(t, status.Attempts, 1, "another VM would not help")
	}
	assert.NoFileExists(t, c.Dir+"/escaped")
}

func TestAReportPastTheLimitIsNotBelieved(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", gated)
	c.Await("job", "runs", runsAttempt(1))
	c.API().Put("signals/job/1/0.json", `{"version":1,"attempt":1,"ending":"failed","message":"`+strings.Repeat("x", 256<<10)+`"}`)
	c.AwaitLog("over the limit of 256 KiB", 1)
	c.Write("go", "")
	assert.Equal(t, []string{"succeeded"}, c.Finish("job", succeeded).Outcomes())
}
