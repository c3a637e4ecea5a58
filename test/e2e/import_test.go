package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func submitImported(c *harness.Cloud, file string) {
	c.Submit("job", c.Do("import", c.Write("theirs.yaml", file)))
}

// SkyPilot gives each node its rank and all the addresses, and a script goes on after a command that failed.
func TestAnImportedSkyPilotTaskRuns(t *testing.T) {
	c := newCloud(t)
	corpus := path.Dir(strings.TrimPrefix(c.API().Put("corpus/words", "from the bucket\n"), "gs://"))
	c.Write("code/greeting", "hello\n")
	submitImported(c, `
num_nodes: 2
workdir: code
resources: {accelerators: "A10G:2", use_spot: true}
envs: {WHO: world}
file_mounts:
  data: gs://`+corpus+`
  results: {name: acme-results}
setup: |
  test -e absent
  echo "set up $SKYPILOT_SETUP_NODE_RANK" > note
run: |
  echo $(cat greeting) $WHO $(cat note data/words)
  echo "$SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES, $SKYPILOT_NUM_GPUS_PER_NODE GPUs, $(echo "$SKYPILOT_NODE_IPS" | wc -l) addresses"
  echo $SKYPILOT_TASK_ID > results/id
`)
	c.Finish("job", succeeded)
	assert.Equal(t, "hello world set up 1 from the bucket\n1 of 2, 2 GPUs, 2 addresses\n", c.Do("logs", "job", "--node", "1"))
	assert.Equal(t, []string{"node-1/results/id", "results/id"}, downloaded(c, "job", "got"))
	assert.Equal(t, "job\n", c.Read("got/results/id"))
}

// dstack runs the commands in one shell, and counts the GPUs of all nodes.
func TestAnImportedDstackTaskRuns(t *testing.T) {
	c := newCloud(t)
	c.Write("code/src/greeting", "hello\n")
	submitImported(c, `
type: task
nodes: 2
repos: [code]
env: [WHO=world]
commands:
  - cd src
  - echo $(cat greeting) $WHO
  - echo $DSTACK_NODE_RANK $DSTACK_NODES_NUM $DSTACK_GPUS_PER_NODE $DSTACK_GPUS_NUM $DSTACK_MASTER_NODE_IP
  - cat $DSTACK_MPI_HOSTFILE
resources:
  gpu: 24GB:2..4
`)
	c.Finish("job", succeeded)
	assert.Equal(t, "hello world\n1 2 2 4 127.0.0.1\n127.0.0.1 slots=2\n127.0.0.1 slots=2\n", c.Do("logs", "job", "--node", "1"))
}

// Batch numbers the tasks and their attempts from 0, and after a failure runs only what has alwaysRun.
func TestAnImportedBatchJobRuns(t *testing.T) {
	c := newCloud(t)
	submitImported(c, `{"taskGroups": [{"taskCount": "3", "parallelism": 1, "taskSpec": {"maxRetryCount": 1, "runnables": [
	{"script": {"text": "[ $BATCH_TASK_RETRY_ATTEMPT = 1 ]"}},
	{"script": {"text": "echo task $BATCH_TASK_INDEX of $BATCH_TASK_COUNT in $BATCH_JOB_ID >> $HOST/trace-$BATCH_TASK_INDEX"}},
	{"script": {"text": "echo tidied >> $HOST/trace-$BATCH_TASK_INDEX"}, "alwaysRun": true}
]}}]}`)
	c.Finish("job", succeeded)
	for task := range 3 {
		assert.Equal(t, fmt.Sprintf("tidied\ntask %d of 3 in job\ntidied\n", task), c.Read(fmt.Sprint("trace-", task)))
	}
}

func TestImportOnTheCommandLine(t *testing.T) {
	c := newUser(t)
	const task = "type: task\ncommands: [echo hello]\nports: [80]\n"
	c.Write("my task.yml", task)
	for _, command := range []string{"run", "submit", "validate"} {
		assert.Contains(t, c.Expect(badInput, command, "my task.yml").Stderr, "dstack file. Convert it with: mayfly import 'my task.yml'")
	}
	assert.NotContains(t, c.Expect(badInput, "validate", c.Write("typo.yaml", "rnu: x")).Stderr, "mayfly import")

	plain := c.Expect(0, "import", "my task.yml")
	assert.Contains(t, plain.Stderr, "Note: line 3: ports: left out")
	piped := c.Command(harness.Binary("mayfly"), "import", "--json", "-")
	piped.Stdin = strings.NewReader(task)
	type note struct{ Line int }
	document := harness.Decode[struct {
		From, YAML string
		Job        struct{ GPU string }
		Notes      []note
	}](t, piped.Expect(0).Stdout)
	assert.Equal(t, []string{"dstack", plain.Stdout, "none"}, []string{document.From, document.YAML, document.Job.GPU})
	assert.Contains(t, document.Notes, note{3})

	c.Write("service.yml", "type: service\n")
	assert.Empty(t, c.Expect(badInput, "import", "service.yml").Stdout)
	assert.Contains(t, c.Expect(badInput, "import", "--json", "service.yml").Stdout, `"line": 1`)
}

// The stages of a SkyPilot pipeline run in turn, and share a bucket.
func TestAnImportedPipelineRuns(t *testing.T) {
	c := newCloud(t)
	c.Write("code/.gitignore", "built\n")
	c.Write("code/.skyignore", "private\n")
	c.Write("code/built", "")
	c.Write("code/private", "")
	c.Write("theirs.yaml", `name: tune
---
name: train
workdir: code
file_mounts: {shared: {name: acme-models}}
run: ls -d built private > shared/seen 2> /dev/null; mkdir shared/empty
---
name: eval
file_mounts: {models: {name: acme-models}}
run: cat models/seen; ls models/
`)
	c.Write("ours.yaml", c.Do("import", "theirs.yaml"))
	c.Do("validate", "ours.yaml")
	c.Expect(badInput, "submit", "ours.yaml", "--id", "one")
	assert.Equal(t, "built\nempty\nseen\n", c.Do("run", "ours.yaml"))
	assert.Equal(t, "tune-train\ntune-eval\n", c.Do("submit", "ours.yaml"))
}
