package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestSuccess(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	api.OK(http.MethodPut, "/v1/projects/$MAYFLY_PROJECT/subscriptions/mine",
		fmt.Sprintf(`{"topic":"projects/%s/topics/%s"}`, api.Vars["MAYFLY_PROJECT"], api.Vars["MAYFLY_RESULTS_TOPIC"]))
	api.Put("corpus/a.txt", "A")
	api.Put("corpus/deep/b.txt", "B")
	api.Put("corpus-other/c.txt", "not under the prefix")
	c.Write("project/.gitignore", "*.log\n")
	c.Write("project/.mayflyignore", "private/\n!wanted.log\n")
	for _, name := range []string{"code.txt", "noise.log", "wanted.log", "private/key"} {
		c.Write("project/"+name, name)
	}
	c.Write("project/job.yaml", `
id: ok-1
name: "Finetune <v2> & more"
labels: {client: Acme Ltd}
gpu: H100:2
workdir: .
env: {LR: 1e-5, PY: 3.10, FLAG: off, QUOTES: "a'b\"c $(touch pwned)"}
inputs: {data: gs://`+api.Vars["MAYFLY_DATA_BUCKET"]+`/corpus, conf/one.txt: `+api.Put("single.txt", "S")+`}
setup: echo prepared > made-by-setup
run: |
  echo "$LR|$PY|$FLAG|$QUOTES"
  echo "$MAYFLY_JOB_ID $MAYFLY_ATTEMPT [$MAYFLY_RESUME_FROM] $MAYFLY_GPUS_PER_NODE" >&2
  echo "$MAYFLY_NODE_RANK/$MAYFLY_NODES $MAYFLY_TASK_INDEX/$MAYFLY_TASK_COUNT $MAYFLY_NODE_IPS $MAYFLY_HEAD_ADDR"
  find . -type f | LC_ALL=C sort | tr '\n' ' '
  mkdir "$MAYFLY_OUTPUT_DIR/sub"
  cat data/a.txt data/deep/b.txt conf/one.txt > "$MAYFLY_OUTPUT_DIR/sub/all of it"
  printf '#!/bin/sh\n' > "$MAYFLY_OUTPUT_DIR/tool" && chmod +x "$MAYFLY_OUTPUT_DIR/tool"
  ln -s "$PWD/code.txt" "$MAYFLY_OUTPUT_DIR/link"
  head -c 20000000 /dev/zero > "$MAYFLY_OUTPUT_DIR/large"
  sleep 600 &
`)
	run := c.Expect(succeeded, "run", "project/job.yaml")
	assert.Equal(t, `1e-5|3.10|off|a'b"c $(touch pwned)
ok-1 1 [] 2
0/1 0/1 127.0.0.1 127.0.0.1
./.gitignore ./.mayflyignore ./code.txt ./conf/one.txt ./data/a.txt ./data/deep/b.txt ./job.yaml ./made-by-setup ./wanted.log `, run.Stdout)
	assert.True(t, strings.HasPrefix(run.Stderr, "Job ok-1\n"), run.Stderr)
	for _, said := range []string{"Left out: noise.log, private", "about $0.21", "VMs and disks are gone", "mayfly download ok-1"} {
		assert.Contains(t, run.Stderr, said)
	}
	assert.Equal(t, "[]\n", c.Do("resources", "--json"))
	assert.Equal(t, run.Stdout, c.Do("logs", "ok-1"))

	c.Do("download", "ok-1", "out")
	assert.Equal(t, "ABS", c.Read("out/sub/all of it"))
	assert.Equal(t, "code.txt", c.Read("out/link"))
	assert.Len(t, c.Read("out/large"), 20000000)
	tool, err := os.Stat(filepath.Join(c.Dir, "out/tool"))
	require.NoError(t, err)
	assert.NotZero(t, tool.Mode()&0o100, "the file is still executable")

	status := c.Status("ok-1")
	assert.Equal(t, "Finetune <v2> & more", status.Name)
	assert.Equal(t, map[string]string{"client": "Acme Ltd"}, status.Labels)
	assert.Equal(t, new(0), status.ExitCode)
	assert.InDelta(t, 12.6524/60, status.CostUSD, 0.0001, "one minute of a3-highgpu-2g")
	result := api.AwaitControl("results/ok-1.json")
	shown := harness.Decode[map[string]any](t, c.Do("status", "--json", "ok-1"))
	delete(shown, "utilisation") // Only status has it, and only if the command ran long enough for a sample.
	assert.Equal(t, shown, harness.Decode[map[string]any](t, result))
	assert.Contains(t, api.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/subscriptions/mine:pull", `{"maxMessages":9}`),
		base64.StdEncoding.EncodeToString([]byte(result)))
	c.Until("the marker is gone", func() bool { return len(api.Names("$MAYFLY_CONTROL_BUCKET", "active/")) == 0 })
}

func TestArgumentsArriveExactly(t *testing.T) {
	c := newCloud(t)
	c.Write("here.txt", "uploaded\n")
	assert.Equal(t, "uploaded\n", c.Do("run", "--", "cat", "here.txt"))
	assert.Equal(t, "[a b][$HOME][][*][--id][; rm x][é\n]",
		c.Do("run", "--gpu", "none", "--", "printf", "[%s]", "a b", "$HOME", "", "*", "--id", "; rm x", "é\n"))
}

func TestFailure(t *testing.T) {
	c := newCloud(t)
	cases := map[string]struct {
		job     string
		code    int
		message string
	}{
		"exits":    {`run: echo about to fail; touch "$MAYFLY_OUTPUT_DIR/half"; exit 7`, 7, "about to fail"},
		"pipefail": {`run: (exit 3) | cat; echo not reached`, 3, "the command exited 3"},
		"setup":    {"setup: exit 5\nrun: echo not reached", 5, "setup exited 5"},
		"missing":  {`run: [no-such-program]`, 127, "no-such-program"},
		"killed":   {`run: kill -9 $$`, 137, "died of signal 9"},
	}
	for id, failure := range cases {
		c.Submit(id, failure.job)
	}
	for id, failure := range cases {
		status := c.Finish(id, jobFailed)
		assert.Equal(t, "exit", status.Reason, id)
		assert.Equal(t, &failure.code, status.ExitCode, id)
		assert.Equal(t, []string{"failed"}, status.Outcomes(), id)
		assert.Empty(t, status.Artifacts, id)
		said := c.Expect(jobFailed, "wait", id).Stderr
		assert.Contains(t, said, failure.message, id)
		assert.NotContains(t, said, "not reached", id)
	}
	assert.Contains(t, c.Expect(badInput, "download", "exits", "out").Stderr, "no artifacts")
}

func TestWhatTheJobNamesIsMissing(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	cases := map[string][2]string{
		"input":   {"inputs: {data: gs://no-such-bucket/corpus}", "gs://no-such-bucket/corpus"},
		"secret":  {"secrets: {TOKEN: no-such-secret}", "no-such-secret"},
		"workdir": {"workdir: " + api.Put("code.tar.gz", "not an archive"), "tar.gz archive"},
	}
	for id, unmet := range cases {
		c.Submit(id, unmet[0]+"\nretries: 2\n"+gated)
	}
	for id, unmet := range cases {
		status := c.Finish(id, jobFailed)
		assert.Equal(t, "dependency", status.Reason, id)
		assert.Contains(t, status.Message, unmet[1])
		assert.Len(t, status.Attempts, 1, "another try would not help")
	}
	assert.Empty(t, c.Read("trace"))
}

func TestRetry(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("flaky", `
retries: 2
run: |
  echo "attempt $MAYFLY_ATTEMPT from '${MAYFLY_RESUME_FROM##*/}' finds '$(ls)$(ls "$MAYFLY_OUTPUT_DIR")'"
  touch litter "$MAYFLY_OUTPUT_DIR/from-$MAYFLY_ATTEMPT"
  mkdir "$MAYFLY_CHECKPOINT_DIR/c$MAYFLY_ATTEMPT" && touch "$MAYFLY_CHECKPOINT_DIR/c$MAYFLY_ATTEMPT/.mayfly-commit"
  [ "$MAYFLY_ATTEMPT" = 3 ]
`)
		assert.Equal(t, []string{"failed", "failed", "succeeded"}, c.Finish("flaky", succeeded).Outcomes())
		assert.Equal(t, "attempt 1 from '' finds ''\nattempt 2 from 'c1' finds 'from-1'\nattempt 3 from 'c2' finds 'from-1\nfrom-2'\n", c.Do("logs", "flaky"))
		assert.Equal(t, "attempt 2 from 'c1' finds 'from-1'\n", c.Do("logs", "flaky", "--attempt", "2"))
		assert.Equal(t, []string{"from-1", "from-2", "from-3"}, harness.Decode[struct{ Files []string }](t, c.Do("download", "--json", "flaky", "out")).Files)
		assert.Equal(t, 1, c.API().VMsRequested(), "a retry keeps its VM")

		c.Submit("hopeless", "retries: 1\nrun: exit 9")
		status := c.Finish("hopeless", jobFailed)
		assert.Equal(t, []string{"failed", "failed"}, status.Outcomes())
		assert.Equal(t, new(9), status.ExitCode)
	})
}

func TestTimeout(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("slow", `
timeout: 2s
retries: 3
run: |
  trap 'echo told to stop; exit 0' TERM
  sleep 600 & wait
`)
		status := c.Finish("slow", jobFailed)
		assert.Equal(t, "timeout", status.Reason)
		assert.Equal(t, []string{"stopped"}, status.Outcomes())
		assert.Nil(t, status.ExitCode, "exiting 0 on SIGTERM is no success")
		assert.Equal(t, "told to stop\n", c.Do("logs", "slow"))
	})
}

func TestSecretsStayOutOfSight(t *testing.T) {
	c := newCloud(t)
	const value = "hf_Zx81kQ0pLm4vvT7"
	store := c.Command(harness.Binary("mayfly"), "local", "secret", "hf-token")
	store.Stdin = strings.NewReader(value)
	store.Expect(0)
	c.Submit("secretive", `
secrets: {HF_TOKEN: hf-token}
run: |
  printf %s "$HF_TOKEN" > "$HOST/seen"
  echo "token=$HF_TOKEN"
  echo started > "$HOST/trace"
  until [ -e "$HOST/go" ]; do sleep 0.05; done
  exit 1
`)
	c.AwaitFile("trace", "started")
	assert.Equal(t, value, c.Read("seen"))
	api := c.API()
	assert.NotContains(t, api.OK(http.MethodGet, api.VMPath("secretive"), ""), value)
	assert.NotContains(t, harness.ProcessArguments(t), value)
	c.Write("go", "")
	c.Finish("secretive", jobFailed)

	assert.Equal(t, "token=[secret]\n", c.Do("logs", "secretive"))
	assert.NotContains(t, c.Logs(), value)
	objects, err := filepath.Glob(filepath.Join(c.Home, "local", "objects", "[0-9]*"))
	require.NoError(t, err)
	require.NotEmpty(t, objects)
	for _, object := range objects {
		content, _ := os.ReadFile(object) // The marker may just have been deleted.
		assert.NotContains(t, string(content), value)
	}
}

func TestDemo(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		said := c.Do("demo")
		for _, evidence := range []string{"Attempt 1 preempted", "resuming at step", "The weights are equal", "$1.69", "no VMs and no disks", "mayfly dashboard"} {
			assert.Contains(t, said, evidence)
		}
	})
}
