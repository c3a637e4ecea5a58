//go:build tools

package tools

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

// runKey makes a job's run key. Its lines may call these functions:
//
//	await NAME  waits for a file in the test's folder
//	reach NAME  makes one
//	save NAME   commits a checkpoint, and waits until it is durable
func runKey(lines string) string {
	const functions = `
await() { until [ -e "$HOST/$1" ]; do sleep 0.1; done; }
reach() { touch "$HOST/$1"; }
save() (
  mkdir "$MAYFLY_CHECKPOINT_DIR/$1"; cd "$MAYFLY_CHECKPOINT_DIR/$1"
  echo "$1" > "state-$MAYFLY_NODE_RANK"; touch .mayfly-commit
  until [ -e .mayfly-saved ]; do sleep 0.1; done
)
from=$(cat "$MAYFLY_RESUME_FROM/state-$MAYFLY_NODE_RANK" 2>/dev/null || echo nothing)
echo "$AGENT agent, from $from"
`
	return "\nrun: |" + strings.ReplaceAll(functions+lines, "\n", "\n  ")
}

func (d *oldDeployment) awaitFiles(names ...string) {
	d.T.Helper()
	for _, name := range names {
		d.Until(name+" exists", func() bool { return d.Exists(name) })
	}
}

// facts flattens a JSON document into its values with their paths, so that one with more fields can be compared.
func facts(path string, value any) (list []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			list = append(list, facts(path+"."+key, child)...)
		}
	case []any:
		list = append(list, fmt.Sprintf("%s has %d items", path, len(value)))
		for i, child := range value {
			list = append(list, facts(fmt.Sprintf("%s[%d]", path, i), child)...)
		}
	default:
		list = append(list, fmt.Sprintf("%s = %#v", path, value))
	}
	return list
}

// storeHistory has the last release finish a job of every kind.
func storeHistory(d *oldDeployment) {
	const result = "\necho $MAYFLY_JOB_ID > $MAYFLY_OUTPUT_DIR/by"
	const acme = "labels: {client: acme}\n"
	d.Write("code/data", "from the workdir\n")
	d.oldSubmit("done", acme+"workdir: code"+runKey("save one; cat data"+result))
	d.oldSubmit("after", acme+"after: done\ninputs: {in: 'job:done'}"+runKey("cat in/by"))
	d.oldSubmit("failed", acme+runKey(`[ $from != nothing ] || { save one; exit 3; }`))
	d.oldSubmit("retried", acme+runKey(`[ $from != nothing ] || { save one; exit 3; }`+result))
	d.oldSubmit("preempted", acme+runKey(`[ $from != nothing ] || { save one; reach saved; await never; }`))
	d.oldSubmit("group", acme+"nodes: 2"+runKey("[ $from != nothing ] || save one"+result))
	d.oldSubmit("array", acme+"count: 3\nparallel: 2"+runKey(`[ $MAYFLY_JOB_ID != array.1 ] || { save one; exit 3; }`+result))
	d.oldSubmit("cancelled", acme+"after: nobody"+runKey(""))

	d.oldCLI(0, "cancel", "cancelled")
	d.awaitFiles("saved")
	d.Do("local", "preempt", "preempted", "--notice", "0s")
	d.oldCLI(1, "wait", "retried")
	d.oldCLI(0, "retry", "retried")
	for id, status := range map[string]int{
		"done": 0, "after": 0, "failed": 1, "retried.r2": 0, "preempted": 0, "group": 0, "array": 1, "cancelled": 4,
	} {
		d.oldCLI(status, "wait", id)
	}
}

var historyIDs = []string{"done", "after", "failed", "retried", "retried.r2", "preempted", "group", "array", "cancelled"}

func TestUpgradeOpensWhatTheLastReleaseStored(t *testing.T) {
	t.Parallel()
	d := deployLastRelease(t, "--dependency-wait", "1h")
	storeHistory(d)

	reports := []string{"list", "tasks array", "cost", "cost --from-records", "cost --by gpu", "cost array"}
	for _, id := range append([]string{"array.0", "array.1"}, historyIDs...) {
		reports = append(reports, "status "+id)
	}
	for _, id := range []string{"done", "failed", "retried.r2", "preempted", "group", "array.1"} {
		reports = append(reports, "checkpoints "+id)
	}
	d.Until("every job's costs are entered", func() bool { return len(d.Names("$MAYFLY_CONTROL_BUCKET", "active/")) == 0 })
	before := map[string][]string{}
	for _, report := range reports {
		before[report] = facts("", harness.Decode[any](t, d.oldCLI(0, strings.Fields(report+" --json")...)))
	}

	d.upgrade()
	for _, report := range reports {
		after := facts("", harness.Decode[any](t, d.Do(strings.Fields(report+" --json")...)))
		lost := slices.DeleteFunc(before[report], func(fact string) bool {
			// The note on what costs leave out describes the program, not the data.
			return slices.Contains(after, fact) || strings.HasPrefix(fact, ".leaves_out")
		})
		assert.Empty(t, lost, "mayfly %s no longer says this", report)
	}
	const fresh, resumed = "old agent, from nothing\n", "old agent, from one\n"
	for id, log := range map[string]string{
		"done": fresh + "from the workdir\n", "after": fresh + "done\n", "retried.r2": resumed,
		"group": fresh + fresh, "array": fresh + fresh + fresh, "array.1": fresh,
	} {
		assert.Equal(t, log, d.Do("logs", id), id)
	}
	d.Do("download", "done", "got/done")
	d.Do("download", "group", "got/group")
	d.Do("download", "array", "got/array", "--partial")
	for file, by := range map[string]string{
		"done/by": "done", "group/by": "group", "group/node-1/by": "group", "array/0/by": "array.0", "array/2/by": "array.2",
	} {
		assert.Equal(t, by+"\n", d.Read("got/"+file), file)
	}

	checkHistoryIsMeasured(t, d)
	checkNewJobsBuildOnHistory(t, d)
	checkHistoryIsRemoved(t, d)
}

// The last release measured nothing, so the sweep has to catch up.
func checkHistoryIsMeasured(t *testing.T, d *oldDeployment) {
	type report struct {
		Total struct {
			Kinds struct{ Artifacts, Snapshots, Logs int }
		}
	}
	const artifacts = len("done\n" + "retried.r2\n" + "group\ngroup\n" + "array.0\narray.2\n")
	var stored report
	d.Until("storage counts every artifact", func() bool {
		stored = harness.Decode[report](t, d.Do("storage", "--json"))
		return stored.Total.Kinds.Artifacts >= artifacts
	})
	assert.Equal(t, artifacts, stored.Total.Kinds.Artifacts)
	assert.Positive(t, stored.Total.Kinds.Snapshots)
	assert.Positive(t, stored.Total.Kinds.Logs)
}

func checkNewJobsBuildOnHistory(t *testing.T, d *oldDeployment) {
	const acme, resumed = "labels: {client: acme}\n", "new agent, from one\n"
	d.Do("retry", "failed")
	d.Do("retry", "array")
	d.Submit("tune", acme+"resume_from: done"+runKey(""))
	d.Submit("regroup", acme+"resume_from: group\nnodes: 2"+runKey(""))
	d.Submit("sum", acme+"after: array.r2\ninputs: {all: 'job:array.r2'}\nrun: cat all/*/by")
	for id, log := range map[string]string{
		"failed.r2": resumed, "array.r2": resumed, "tune": resumed, "regroup": resumed + resumed,
		"sum": "array.0\narray.r2.1\narray.2\n",
	} {
		d.Finish(id, 0)
		assert.Equal(t, log, d.Do("logs", id), id)
	}

	requested := d.VMsRequested()
	for _, id := range []string{"done", "array"} {
		d.Do("submit", "--id", id, "--env", "HOST="+d.Dir, id+".yaml")
		d.Expect(2, "submit", "--id", id, "--", "true")
	}
	assert.Equal(t, requested, d.VMsRequested(), "an old ID is still one job")
}

func checkHistoryIsRemoved(t *testing.T, d *oldDeployment) {
	d.Do("rm", "--label", "client=acme", "--yes")
	for _, folder := range []string{"workdirs/", "logs/", "checkpoints/", "artifacts/"} {
		assert.Empty(t, d.Names("$MAYFLY_DATA_BUCKET", folder))
	}
	assert.Contains(t, d.Expect(2, "logs", "done").Stderr, "were removed")
	costs := d.Do("cost")
	for _, id := range []string{"done", "group", "array", "tune"} {
		assert.Contains(t, costs, id, "its cost outlives its data")
	}
}

func TestUpgradeKeepsTheQueue(t *testing.T) {
	t.Parallel()
	d := deployLastRelease(t, "--caps", "{gpus: 2}")
	note := runKey(`echo $MAYFLY_JOB_ID >> "$HOST/order"; await go`)
	d.oldSubmit("running", "gpu: H100:2"+note)
	d.AwaitFile("order", "running")
	for _, waiting := range []struct{ id, keys string }{
		{"last", "priority: 0"}, {"array", "priority: 1\ncount: 2\nparallel: 1"}, {"first", "priority: 2"},
	} {
		d.oldSubmit(waiting.id, "gpu: H100:2\n"+waiting.keys+note)
		d.Until(waiting.id+" is in the queue", func() bool { return strings.Contains(d.oldCLI(0, "queue"), waiting.id) })
	}
	d.oldSubmit("dependent", "gpu: H100:2\nafter: last"+note)

	d.upgrade()
	assert.Regexp(t, `(?s)deployment +2 of 2.*first.*array.*last`, d.Do("queue"))
	d.Write("go", "")
	d.Finish("dependent", 0)
	assert.Equal(t, "running\nfirst\narray.0\narray.1\nlast\ndependent\n", d.Read("order"))
	assert.Empty(t, d.Resources())
}

func TestUpgradeFinishesTheJobsThatRun(t *testing.T) {
	t.Parallel()
	d := deployLastRelease(t)
	const result = "\necho $MAYFLY_JOB_ID $AGENT > $MAYFLY_OUTPUT_DIR/by"
	// A first attempt saves, says that it runs, and then does what the job is about.
	firstAttempt := func(then string) string {
		return runKey(`if [ $from = nothing ]; then save one; reach $MAYFLY_JOB_ID-$MAYFLY_NODE_RANK; ` + then + `; fi` + result)
	}
	d.oldSubmit("plain", firstAttempt("await go"))
	d.oldSubmit("preempted", firstAttempt(`trap 'save two; exit 0' TERM; reach trapped; await never`))
	d.oldSubmit("retried", "retries: 1"+firstAttempt("await go; exit 3"))
	d.oldSubmit("cancelled", firstAttempt("await never"))
	d.oldSubmit("group", "nodes: 2"+firstAttempt("await go"))
	d.oldSubmit("halted", "nodes: 2\nretries: 1"+firstAttempt(`[ $MAYFLY_NODE_RANK = 1 ] || await never; await go; exit 3`))
	d.oldSubmit("array", "count: 4\nparallel: 1"+firstAttempt(`[ $MAYFLY_TASK_INDEX = 0 ] || await go-$MAYFLY_TASK_INDEX`))
	d.oldSubmit("lanes", "count: 2\nparallel: 2"+firstAttempt(`await lane-$MAYFLY_TASK_INDEX`))
	d.awaitFiles("plain-0", "trapped", "retried-0", "cancelled-0", "group-0", "group-1", "halted-0", "halted-1",
		"array.1-0", "lanes.0-0", "lanes.1-0")

	d.upgrade()
	d.Do("local", "preempt", "preempted", "--notice", "60s")
	d.Do("local", "preempt", "lanes.1", "--notice", "0s")
	d.Do("cancel", "cancelled")
	for _, name := range []string{"go", "go-1", "go-3"} {
		d.Write(name, "")
	}
	d.awaitFiles("array.2-0")
	d.Do("cancel", "array.2")
	d.Finish("lanes.1", 0)
	d.Write("lane-0", "")

	const fresh = "old agent, from nothing\n"
	for _, want := range []struct {
		id       string
		status   int
		outcomes string
		log      string
	}{
		{"plain", 0, "succeeded", fresh},
		{"preempted", 0, "preempted succeeded", "new agent, from two\n"},
		{"retried", 0, "failed succeeded", "old agent, from one\n"}, // Only its first VM has the old agent.
		{"cancelled", 4, "cancelled", fresh},
		{"group", 0, "succeeded", fresh + fresh},
		{"halted", 0, "failed succeeded", "old agent, from one\nold agent, from one\n"},
		{"array.0", 0, "succeeded", fresh},
		{"array.1", 0, "succeeded", fresh},
		{"array.2", 4, "cancelled", fresh},
		{"array.3", 0, "succeeded", fresh},
		{"lanes.0", 0, "succeeded", fresh},
		{"lanes.1", 0, "preempted succeeded", "new agent, from one\n"},
	} {
		assert.Equal(t, strings.Fields(want.outcomes), d.Finish(want.id, want.status).Outcomes(), want.id)
		assert.Contains(t, d.Do("logs", want.id), want.log, want.id)
	}
	assert.Contains(t, d.Finish("array", 4).Message, "3 of 4 tasks succeeded, 1 cancelled")
	assert.Contains(t, d.Finish("lanes", 0).Message, "2 of 2")

	for _, id := range []string{"plain", "group", "lanes"} {
		d.Do("download", id, "got/"+id)
	}
	for file, by := range map[string]string{
		"plain/by": "plain old", "group/node-1/by": "group old", "lanes/0/by": "lanes.0 old", "lanes/1/by": "lanes.1 new",
	} {
		assert.Equal(t, by+"\n", d.Read("got/"+file), file)
	}
	d.Until("nothing bills, and no job is active", func() bool {
		return len(d.Resources()) == 0 && len(d.Names("$MAYFLY_CONTROL_BUCKET", "active/")) == 0
	})
	assert.Equal(t, 11+2, d.VMsRequested(), "only the two preemptions needed a new VM")
}
