package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func says(text string) func(harness.Status) bool {
	return func(s harness.Status) bool { return strings.Contains(s.Message, text) }
}

func TestAPipelineArrivesBackwardsAndNeedsNoSweep(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "0s")
	c.Submit("never", "after: [second]\nrun: 'true'")
	c.Submit("second", "after: [first]\ninputs: {x: 'job:first'}\nrun: cat x/made; exit 1")
	c.Await("second", "waits", says("waiting for first to be submitted"))
	assert.Zero(t, c.API().VMsRequested())
	c.Submit("first", `run: echo hello > "$MAYFLY_OUTPUT_DIR/made"`)

	status := c.Finish("never", jobFailed)
	assert.Equal(t, "dependency", status.Reason)
	assert.Contains(t, status.Message, "it waited for job second, which failed (exit)")
	assert.Equal(t, "hello\n", c.Do("logs", "second"))
	assert.Equal(t, 2, c.API().VMsRequested())
}

func TestACycleAndAnUnknownDependencyEnd(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "200ms")
	c.Submit("hen", "after: [egg]\nrun: 'true'")
	c.Submit("egg", "after: [hen]\nrun: 'true'")
	for _, id := range []string{"hen", "egg"} {
		assert.Contains(t, c.Finish(id, jobFailed).Message, "in a cycle: ")
	}
	c.Do("local", "up", "--dependency-wait", "1s")
	c.Submit("alone", "after: [nobody]\nrun: 'true'")
	assert.Contains(t, c.Finish("alone", jobFailed).Message, "nobody, which was never accepted")
	assert.Zero(t, c.API().VMsRequested())
}

func TestTheQueueGoesByPriorityAndLetsNoSmallJobPass(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "0s", "--caps", "{gpus: 4, label: client, label_required: true, values: {zenith: {gpus: 1}}}")
	for document, why := range map[string]string{
		"": `requires the label "client"`,
		"labels: {client: acme}\nnodes: 3\ngpu: H100:2": "needs 6 GPUs at once, and the cap of the deployment is 4",
		"labels: {client: zenith}\ngpu: H100:2":         "the cap of client=zenith is 1",
	} {
		// Unlike submit, run waits for the answer however slow the machine is.
		assert.Contains(t, c.Expect(badInput, "run", c.Write("refused.yaml", "run: x\n"+document)).Stderr, why)
	}
	submit := func(id string, gpus, priority int) {
		c.Submit(id, fmt.Sprintf("labels: {client: acme}\ngpu: H100:%d\npriority: %d\nrun: %secho $MAYFLY_JOB_ID >> \"$HOST/order\"; until_there go", gpus, priority, until))
	}
	submit("first", 1, 0)
	c.AwaitFile("order", "first")
	submit("large", 4, 0)
	c.Await("large", "waits", says("it is next, and needs 4 under the cap of 4 GPUs"))
	submit("small", 1, 0)
	c.Await("small", "waits", says("other jobs come first"))
	submit("urgent", 4, 5)
	c.Await("urgent", "waits", says("it is next"))
	assert.Regexp(t, `(?s)deployment +1 of 4.*urgent.*large.*small`, c.Do("queue"))

	c.Write("go", "")
	c.Finish("small", succeeded)
	assert.Equal(t, "first\nurgent\nlarge\nsmall\n", c.Read("order"))
}

func TestAnArrayGivesWayBetweenTwoTasks(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "0s", "--caps", "{gpus: 1}")
	const note = `echo $MAYFLY_JOB_ID >> "$HOST/order"`
	assert.Contains(t, c.Expect(badInput, "run", c.Write("late.yaml", "run: x\ncount: 4\nwork: 1h\ndeadline: 2h")).Stderr, "runs 1 tasks at once")
	c.Submit("sweep", "count: 3\nparallel: 1\nrun: "+until+note+"; until_there go")
	c.AwaitFile("order", "sweep.0")
	c.Submit("urgent", "priority: 1\nrun: "+note)
	api := c.API()
	c.Until("the lane has been told", func() bool { return strings.Contains(api.OK(http.MethodGet, api.VMPath("sweep.lane0"), ""), "yield") })
	c.Write("go", "")
	c.Finish("sweep", succeeded)
	assert.Equal(t, "sweep.0\nurgent\nsweep.1\nsweep.2\n", c.Read("order"))
}

func TestJobsThatAreReleasedTogetherGoByPriority(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "0s", "--caps", "{gpus: 1}")
	submit := func(prefix, keys string) {
		for priority := range 4 {
			c.Submit(fmt.Sprint(prefix, priority), fmt.Sprintf("gpu: L4\npriority: %d\n%srun: echo $MAYFLY_JOB_ID >> \"$HOST/order\"", priority, keys))
		}
	}
	c.Do("pause")
	submit("held", "")
	submit("next", "after: [held0]\n")
	c.Do("resume")
	c.Finish("next0", succeeded)
	assert.Equal(t, "held3\nheld2\nheld1\nheld0\nnext3\nnext2\nnext1\nnext0\n", c.Read("order"))
}

func TestAFreshRetryWaitsForTheLatestRunOfTheStageBefore(t *testing.T) {
	c := newCloud(t)
	c.Submit("prepare", "gpu: none\nrun: |\n  "+until+"\n  until_there $MAYFLY_JOB_ID; echo $MAYFLY_JOB_ID > $MAYFLY_OUTPUT_DIR/by")
	c.Submit("train", "gpu: none\nafter: [prepare]\ninputs: {data: 'job:prepare'}\nrun: cat data/by")
	c.Write("prepare", "")
	c.Finish("train", succeeded)
	c.Do("retry", "prepare", "--fresh")
	c.Do("retry", "train", "--fresh")
	c.Await("train.r2", "waits", says("waiting for prepare"))
	c.Write("prepare.r2", "")
	c.Finish("train.r2", succeeded)
	assert.Equal(t, "prepare.r2\n", c.Do("logs", "train.r2"))
}
