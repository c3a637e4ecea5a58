package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const batchTemplate = `{
	"taskGroups": [{"taskCount": ${COUNT}, "taskSpec": {
		"environment": {"variables": {"NOTE": "${NOTE}", "ZONE": "ZONE"}},
		"volumes": [{"mountPath": "/mnt/in", "gcs": {"remotePath": "<BUCKET>/in"}}],
		"runnables": [{"container": {"imageUri": "$IMAGE", "entrypoint": "sh", "commands": ${COMMANDS}}}]
	}}],
	"allocationPolicy": {"serviceAccount": {"email": "${LEFT_OUT}"}}
}`

func TestATemplateTakesValues(t *testing.T) {
	set := map[string]string{
		"COUNT": "3", "NOTE": "say \"hi\"\n\\ ${COUNT}", "ZONE": "b", "BUCKET": "acme", "IMAGE": "acme/x:1",
		"COMMANDS": `["-c", "echo ${BATCH_TASK_INDEX}"]`,
	}
	result, err := Import([]byte(batchTemplate), Options{Set: set})
	require.NoError(t, err)
	assert.Equal(t, 3, result.Job.Count)
	assert.Equal(t, "acme/x:1", result.Job.Image)
	assert.Equal(t, map[string]string{"NOTE": set["NOTE"], "ZONE": "b"}, result.Job.Env)
	assert.Equal(t, "gs://acme/in", result.Job.Mounts["attached/mnt-in"])
	assert.Contains(t, result.Job.Run.Script, "echo ${BATCH_TASK_INDEX}")

	delete(set, "COUNT")
	delete(set, "BUCKET")
	_, err = Import([]byte(batchTemplate), Options{Set: set})
	require.ErrorContains(t, err, "line 2: taskGroups[0].taskCount: ${COUNT} has no value; add --set COUNT=VALUE")
	require.ErrorContains(t, err, "add --set BUCKET=VALUE")
	assert.NotContains(t, err.Error(), "LEFT_OUT")

	_, err = Import([]byte(batchTemplate), Options{Set: map[string]string{"CUONT": "3"}})
	require.ErrorContains(t, err, "no placeholder called CUONT")
	assert.Equal(t, Batch, Recognise([]byte(batchTemplate)))
}

func TestNoKindOfPlaceholderIsCarriedOver(t *testing.T) {
	file := func(label, script string) []byte {
		return fmt.Appendf(nil, `{"labels": {"a": %q}, "taskGroups": [{"taskSpec": {"runnables": [{"script": {"text": %q}}]}}]}`, label, script)
	}
	for _, written := range []string{"${X}", "$X", "<X>", "{{X}}", "a-{{ X }}"} {
		_, err := Import(file(written, "true"), Options{})
		require.ErrorContains(t, err, "add --set X=VALUE", written)
	}
	_, err := Import(file("b", "echo $X ${X} $1 '<X>' '{{.Id}}' '{{x}}'"), Options{})
	require.NoError(t, err, "these are the script's own")

	_, err = Import(file("b", "echo {{X}}"), Options{})
	require.ErrorContains(t, err, "add --set X=VALUE")
	result, err := Import(file("b", "echo {{X}}"), Options{Set: map[string]string{"X": "{{X}}"}})
	require.NoError(t, err)
	assert.Contains(t, result.Job.Run.Script, "echo {{X}}")
}

func TestAPipelineIsJoinedWithAfter(t *testing.T) {
	const pipeline = "# Ours\n---\nname: My Flow\n\n---\nname: train\nrun: |\n  echo ---\n--- # next\nname: train\nrun: b\nnovel: 1\n---\nrun: c\n---\n"
	for _, file := range []string{pipeline, "\ufeff" + strings.ReplaceAll(pipeline, "\n", "\r\n")} {
		result := imported(t, file)
		var order []string
		for _, job := range result.Jobs {
			order = append(order, strings.Join(job.After, "")+">"+job.ID)
		}
		assert.Equal(t, []string{">my-flow-train", "my-flow-train>my-flow-train-2", "my-flow-train-2>my-flow-3"}, order)
		assert.Contains(t, result.notes(), "line 12: novel: left out")
	}
	result, err := Import([]byte(pipeline), Options{ID: "again"})
	require.NoError(t, err)
	assert.Equal(t, "again-train", result.Job.ID)
}
