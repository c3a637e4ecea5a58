package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

func fromVersion1(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(sample.Root(), "test", "formats", "testdata", "v1", name))
	require.NoError(t, err)
	return string(data)
}

func madeNewer(t *testing.T, document string) string {
	require.Regexp(t, `^\{"version":\d,`, document)
	return `{"version":99` + document[len(`{"version":1`):]
}

func storedData(api harness.API, name string) string {
	return api.OK(http.MethodGet, "/storage/v1/b/$MAYFLY_DATA_BUCKET/o/"+url.PathEscape(name)+"?alt=media", "")
}

func recordOf(id string) string { return protocol.RecordName(protocol.KeyOf(id)) }

// awaitRefusals waits until a newer document has been met several times more.
func awaitRefusals(c *harness.Cloud) {
	count := func() int { return strings.Count(c.Logs(), "a newer release wrote it") }
	before := count()
	c.Until("the newer document is refused", func() bool { return count() >= before+4 })
}

// settledJob starts a job, and waits until neither its agent nor the controller has more to write.
func settledJob(api harness.API, id string) {
	api.Submit(id, gated)
	api.AwaitFile("trace", "started 1")
	api.Await(id, "runs", func(s harness.Status) bool { return s.State == "running" })
	awaitTwoSweeps(api, "$MAYFLY_CONTROL_BUCKET")
}

func finishUnharmed(t *testing.T, api harness.API, id string) {
	api.Write("go", "")
	assert.Equal(t, []string{"succeeded"}, api.Finish(id, succeeded).Outcomes())
	assert.Equal(t, "started 1\n", api.Read("trace"))
}

func TestANewerRecordKeepsItsVMAndBlocksNoOtherJob(t *testing.T) {
	api := sweptCloud(t)
	settledJob(api, "job")
	record := api.AwaitControl(recordOf("job"))
	overwriteControl(api, recordOf("job"), madeNewer(t, record))
	awaitRefusals(api.Cloud)

	assert.Contains(t, api.Expect(cloudTrouble, "status", "job").Stderr, "a newer release")
	assert.Contains(t, api.Expect(cloudTrouble, "reap", "--dry-run").Stderr, "would delete 0 of 2")
	assert.Equal(t, "unknown", standings(api.Cloud, "resources")["vm "+path.Base(api.VMPath("job"))])
	api.Do("run", "--id", "other", "--", "true")
	assert.Equal(t, []string{"other"}, idsOf(t, api.Expect(cloudTrouble, "list", "--json").Stdout))
	assert.Equal(t, madeNewer(t, record), api.AwaitControl(recordOf("job")))

	overwriteControl(api, recordOf("job"), record)
	finishUnharmed(t, api, "job")
}

func TestANewerReportIsWaitedOut(t *testing.T) {
	api := sweptCloud(t)
	settledJob(api, "job")
	const name = "signals/job/1/0.json"
	api.Put(name, `{"version":99,"attempt":1,"ending":"broken"}`)
	awaitRefusals(api.Cloud)
	assert.Equal(t, "running", api.Status("job").State)
	finishUnharmed(t, api, "job")
	assert.Equal(t, 1, api.VMsRequested())
}

// changeAssignment returns the function that reads a VM's assignment.
func changeAssignment(api harness.API, id string, change func(string) string) func() string {
	type metadata struct {
		Fingerprint string              `json:"fingerprint"`
		Items       []map[string]string `json:"items"`
	}
	vm := api.VMPath(id)
	read := func() (all metadata, assignment map[string]string) {
		all = harness.Decode[struct{ Metadata metadata }](api.T, api.OK(http.MethodGet, vm, "")).Metadata
		for _, item := range all.Items {
			if item["key"] == "mayfly-assignment" {
				assignment = item
			}
		}
		return all, assignment
	}
	all, assignment := read()
	assignment["value"] = change(assignment["value"])
	body, err := json.Marshal(all)
	require.NoError(api.T, err)
	api.OK(http.MethodPost, vm+"/setMetadata", string(body))
	return func() string {
		_, assignment := read()
		return assignment["value"]
	}
}

func TestANewerAssignmentIsNeitherObeyedNorReplaced(t *testing.T) {
	api := sweptCloud(t)
	settledJob(api, "job")
	const obeyed, replaced = `{"version":99,"sequence":9,"attempt":1,"stop":true}`, `{"version":99,"sequence":"third"}`
	changeAssignment(api, "job", func(string) string { return obeyed })
	api.Until("the agent has seen it", func() bool { return strings.Contains(api.Logs(), "assignment ignored") })
	assignment := changeAssignment(api, "job", func(string) string { return replaced })
	awaitRefusals(api.Cloud)
	assert.JSONEq(t, replaced, assignment())
	finishUnharmed(t, api, "job")
}

func TestANewerManifestIsNotTakenForADamagedOne(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", strings.Replace(resumable, `"$MAYFLY_ATTEMPT" != 1`, `-n "$MAYFLY_RESUME_FROM"`, 1))
	name := c.Await("job", "has saved twice", func(s harness.Status) bool { return s.Checkpoint.Path == "two" }).Checkpoint.Prefix + "manifest.json"
	api := c.API()
	manifest := storedData(api, name)
	api.Put(name, madeNewer(t, manifest))
	c.Do("local", "preempt", "job", "--notice", "0s")

	status := c.Finish("job", cloudTrouble)
	assert.Contains(t, status.Message, "a newer release wrote it")
	assert.NotContains(t, c.Do("logs", "job"), "resumed", "no older checkpoint stands in for it")
	assert.Equal(t, "two", status.Checkpoint.Path)

	api.Put(name, manifest)
	c.Do("retry", "job")
	c.Finish("job.r2", succeeded)
	assert.Equal(t, "resumed two among one two\n", c.Do("logs", "job.r2"))
}

func TestFieldsOfALaterReleaseArePassedOver(t *testing.T) {
	api := sweptCloud(t)
	api.Submit("job", strings.Replace(gated, "run: |\n", "run: |\n  trap '' TERM\n", 1))
	api.AwaitFile("trace", "started 1")
	api.Await("job", "runs", func(s harness.Status) bool { return s.State == "running" })
	awaitTwoSweeps(api, "$MAYFLY_CONTROL_BUCKET")
	later := strings.NewReplacer(`"kind":"job"`, `"later":"a","kind":"job"`, `{"number":1,`, `{"number":1,"later":"b",`, `"job_id"`, `"later":"c","job_id"`).Replace
	overwriteControl(api, recordOf("job"), later(api.AwaitControl(recordOf("job"))))
	overwriteControl(api, "controls.json", `{"version":1,"later":"d"}`)
	assignment := changeAssignment(api, "job", later)

	api.Do("cancel", "--all")
	api.Until("the stop is ordered", func() bool { return strings.Contains(assignment(), `"stop":true`) })
	api.Write("go", "")
	api.Finish("job", cancelled)
}

func TestAVersion1CheckpointIsRestoredFromAVersion1Record(t *testing.T) {
	api := newCloud(t).API()
	const snapshot = "checkpoints/golden/1/000001/"
	api.Put(snapshot+"manifest.json", fromVersion1(t, "manifest.json"))
	api.Put(snapshot+"files/3", "weights\n")
	// The job is swapped for one that shows what it is given. Its VM is long gone.
	record := harness.Decode[map[string]any](t, fromVersion1(t, "record-running.json"))
	record["job"] = map[string]any{"id": "golden", "gpu": "H100:8", "timeout": "1h", "capacity": []string{"spot"}, "run": `cat "$MAYFLY_RESUME_FROM/latest"`}
	changed, err := json.Marshal(record)
	require.NoError(t, err)
	overwriteControl(api, recordOf("golden"), string(changed))
	overwriteControl(api, protocol.MarkerName(protocol.KeyOf("golden")), fromVersion1(t, "marker.json"))

	assert.Equal(t, []string{"lost", "succeeded"}, api.Finish("golden", succeeded).Outcomes())
	assert.Equal(t, "weights\n", api.Do("logs", "golden"))
}
