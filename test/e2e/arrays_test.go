package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/test/harness"
)

type taskLine struct {
	ID, State string
	Values    map[string]string
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestAMatrixOnOneVMWithAFailureAndARetry(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	api.OK(http.MethodPut, "/v1/projects/$MAYFLY_PROJECT/subscriptions/listener", `{"topic":"projects/loopback/topics/mayfly-local-results"}`)
	c.Write("code/data", "clean\n")
	c.Submit("sweep", `
matrix: {LR: [1e-5, 3.10], ACT: [relu, "$(gelu)"]}
parallel: 1
workdir: code
run: |
  echo $MAYFLY_TASK_INDEX/$MAYFLY_TASK_COUNT $ACT $LR $(ls . "$MAYFLY_OUTPUT_DIR" "$TMPDIR" | grep -v :) $(cat data) $(basename "$MAYFLY_RESUME_FROM")
  echo dirty > data; touch junk "$TMPDIR/junk"; echo $MAYFLY_JOB_ID > "$MAYFLY_OUTPUT_DIR/by"
  `+commit+`
  if [ $MAYFLY_JOB_ID = sweep.1 ]; then durable one; exit 3; fi`)
	c.Submit("one", "after: [sweep.1]\ninputs: {x: 'job:sweep.1'}\nrun: cat x/by")
	status := c.Finish("sweep", jobFailed)
	c.Finish("one", jobFailed)
	assert.Contains(t, status.Message, "3 of 4 tasks succeeded, 1 failed")
	assert.Equal(t, 1, api.VMsRequested())
	assert.Equal(t, "0/4 relu 1e-5 data clean\n1/4 relu 3.10 data clean\n2/4 $(gelu) 1e-5 data clean\n3/4 $(gelu) 3.10 data clean\n", c.Do("logs", "sweep"))
	assert.Contains(t, c.Expect(succeeded, "logs", "sweep.lane0").Stderr, "mayfly logs sweep\n")
	assert.Equal(t, []taskLine{{"sweep.1", "failed", map[string]string{"ACT": "relu", "LR": "3.10"}}}, harness.Decode[[]taskLine](t, c.Do("tasks", "sweep", "--state", "failed", "--json")))
	assert.Equal(t, 3, *c.Finish("sweep.1", jobFailed).ExitCode)
	assert.Contains(t, c.Expect(badInput, "download", "sweep", "got").Stderr, "--partial")

	results := map[string]string{}
	for _, message := range api.Drain("listener") {
		var result harness.Status
		require.NoError(t, json.Unmarshal(message.Data, &result))
		results[result.ID] = result.State
	}
	assert.Equal(t, map[string]string{"one": "failed", "sweep": "failed", "sweep.0": "succeeded", "sweep.1": "failed", "sweep.2": "succeeded", "sweep.3": "succeeded"}, results)

	require.Equal(t, "sweep.r2\n", c.Do("retry", "sweep"))
	c.Submit("sum", "after: [sweep.r2]\ninputs: {all: 'job:sweep.r2'}\nrun: cat all/*/by")
	assert.Contains(t, c.Finish("sweep.r2", succeeded).Message, "4 of 4")
	assert.Equal(t, "1/4 relu 3.10 data by clean one\n", c.Do("logs", "sweep.r2"))
	assert.ElementsMatch(t, []string{"0/by", "1/by", "2/by", "3/by"}, downloaded(c, "sweep.r2", "got"))
	c.Do("retry", "one")
	c.Finish("one.r2", succeeded)
	assert.Equal(t, "sweep.r2.1\n", c.Do("logs", "one.r2"))
	c.Finish("sum", succeeded)
	assert.Equal(t, "sweep.0\nsweep.r2.1\nsweep.2\nsweep.3\n", c.Do("logs", "sum"))
}

func TestTasksShareAVMAndEachHasItsOwnSliceAndProcesses(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
count: 3
gpu: H100:1g.10gb
env: {CUDA_VISIBLE_DEVICES: 0}
run: |
  `+until+commit+`
  if [ $MAYFLY_ATTEMPT = 2 ]; then basename "$MAYFLY_RESUME_FROM"; exit; fi
  durable of-$MAYFLY_TASK_INDEX
  (setsid sleep 3600 & echo $! > "$HOST/stray-$MAYFLY_TASK_INDEX")
  echo $CUDA_VISIBLE_DEVICES >> "$HOST/devices"
  until_there end-$MAYFLY_TASK_INDEX`)
	c.Until("all three run", func() bool { return strings.Count(c.Read("devices"), "MIG-") == 3 })
	assert.Len(t, slices.Compact(sortedLines(c.Read("devices"))), 3)
	assert.Equal(t, 1, c.API().VMsRequested())

	c.Write("end-0", "")
	c.Do("cancel", "job.1")
	c.Finish("job.0", succeeded)
	c.Finish("job.1", cancelled)
	for task, alive := range []bool{false, false, true} {
		assert.Equal(t, alive, harness.Alive(t, c.Read(fmt.Sprint("stray-", task))), "what task %d left running", task)
	}
	assert.Contains(t, c.Do("status", "job"), "1 of 3 tasks succeeded, 1 cancelled, 1 running")

	c.Do("local", "preempt", "job.2", "--notice", "0s")
	assert.Equal(t, []string{"preempted", "succeeded"}, c.Finish("job.2", succeeded).Outcomes())
	assert.Equal(t, "of-2\n", c.Do("logs", "job.2"))
	c.Finish("job", cancelled)
	assert.Empty(t, c.Resources())
}

func TestACancelCoversTheWholeArray(t *testing.T) {
	c := newCloud(t)
	c.Submit("wide", "count: 100000\nparallel: 2\ngpu: L4\nrun: touch \"$HOST/ran-$MAYFLY_TASK_INDEX\"; sleep 3600")
	c.Until("two run", func() bool { return c.Exists("ran-0") && c.Exists("ran-1") })
	c.Do("cancel", "wide")
	assert.Contains(t, c.Finish("wide", cancelled).Message, "2 cancelled, 99998 not begun")
	c.Finish("wide.99999", cancelled)
	assert.Empty(t, c.Resources())
}

func TestADryRunCountsEveryTaskAndNode(t *testing.T) {
	c := newUser(t)
	type preview struct {
		Tasks   int
		MostUSD float64 `json:"max_cost_usd"`
	}
	look := func(keys string) preview {
		return harness.Decode[preview](t, c.Do("submit", "--dry-run", "--json", c.Write("job.yaml", "gpu: H100:8\nrun: x\n"+keys)))
	}
	one, array := look(""), look("matrix: {A: [1, 2, 3], B: [1, 2]}")
	assert.Equal(t, 6, array.Tasks)
	assert.InEpsilon(t, 6*one.MostUSD, array.MostUSD, 0.001)
	assert.InEpsilon(t, 32*one.MostUSD, look("nodes: 32").MostUSD, 0.001)
	assert.InDelta(t, 500, look("count: 200\nbudget: 500").MostUSD, 0)
}

func TestATaskThatHasLostItsVMIsQueuedAndIsCancelledAtOnce(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", "count: 1\nregions: [us-central1]"+gated)
	c.AwaitFile("trace", "started")
	c.Do("local", "fault", "stockout", "all")
	c.Do("local", "preempt", "job", "--notice", "0s")
	c.Await("job.0", "is queued", func(s harness.Status) bool { return s.State == "queued" })
	c.Do("cancel", "job.0")
	assert.Equal(t, []string{"preempted"}, c.Finish("job.0", cancelled).Outcomes())
}

func TestATaskThatTakesItsVMDownFailsAlone(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	// Task 1 is on the VM with it each time, until they run one at a time.
	c.Submit("job", `
count: 3
parallel: 2
gpu: H100:1g.10gb
run: |
  `+until+`
  take_down() { kill -9 $(ps -o ppid= -p $PPID); sleep 600; } # $PPID is its subreaper, a child of the agent.
  touch "$HOST/$MAYFLY_TASK_INDEX-$MAYFLY_ATTEMPT"
  case $MAYFLY_TASK_INDEX-$MAYFLY_ATTEMPT in
    0-[12]) until_there 1-$MAYFLY_ATTEMPT; take_down;;
    0-*) take_down;;
    1-[12]) sleep 600;;
  esac`)
	assert.Contains(t, c.Finish("job", cloudTrouble).Message, "2 of 3 tasks succeeded, 1 failed")
	assert.Equal(t, []string{"lost", "lost", "succeeded"}, c.Finish("job.1", succeeded).Outcomes())
}

func TestAnArrayWithABudgetLearnsFromAFewTasksAndThenOpensItsLanes(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "1s")
	c.Submit("job", `
count: 5
gpu: H100:8
regions: [us-central1]
timeout: 2m
budget: 3.5
run: |
  `+until+`
  touch "$HOST/ran-$MAYFLY_TASK_INDEX"
  case $MAYFLY_TASK_INDEX in
    0) ;;
    1) sleep 12;; # a tenth of the timeout
    *) until_there end-$MAYFLY_TASK_INDEX;;
  esac`)
	c.Until("the third task runs", func() bool { return c.Exists("ran-2") })
	c.Await("job", "is still on trial", says("until the first few show how many the budget pays for"))
	assert.Equal(t, 1, c.API().VMsRequested())
	c.Write("end-2", "")
	c.Until("the others run side by side", func() bool { return c.Exists("ran-3") && c.Exists("ran-4") })
	c.Write("end-3", "")
	c.Write("end-4", "")
	c.Finish("job", succeeded)
}

func TestALaneIsNeitherCancelledNorDownloadedByItself(t *testing.T) {
	c := newCloud(t)
	c.Submit("sweep", "count: 1\n"+gated)
	c.AwaitFile("trace", "started")
	assert.Contains(t, c.Expect(2, "cancel", "sweep.lane0").Stderr, `only a lane of the array "sweep"`)
	c.Write("go", "")
	c.Finish("sweep", succeeded)
	assert.Nil(t, harness.Decode[job.Status](t, c.Do("status", "sweep.lane0", "--json")).Artifacts)
}
