package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func saysPaused(s harness.Status) bool {
	return s.State == "queued" && strings.Contains(s.Message, "is paused;")
}

func idsOf(t *testing.T, statuses string) (ids []string) {
	for _, status := range harness.Decode[[]harness.Status](t, statuses) {
		ids = append(ids, status.ID)
	}
	return ids
}

func overwriteControl(api harness.API, name, content string) {
	api.OK(http.MethodPost, "/upload/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o?uploadType=media&name="+url.QueryEscape(name), content)
}

// pushAt delivers a message by hand, as only so can the order be chosen. Its ID is the second in which it was published.
func pushAt(api harness.API, second int, subscription, action, data string) {
	api.OK(http.MethodPost, "/functions/local/submit", fmt.Sprintf(`{"subscription": "projects/loopback/subscriptions/mayfly-local-%s",
		"message": {"attributes": {"action": %q}, "data": %q, "messageId": "%d", "publishTime": "2020-12-01T10:00:%02[4]dZ"}}`,
		subscription, action, base64.StdEncoding.EncodeToString([]byte(data)), second))
}

func TestPauseHoldsNewJobsAndLetsStartedOnesFinish(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("started", gated)
		c.AwaitFile("trace", "started 1")
		assert.JSONEq(t, `{"paused": true}`, c.Do("pause", "--json"))
		c.Submit("held", "run: echo ran")
		assert.Contains(t, c.Expect(0, "list").Stderr, "is paused")
		assert.Equal(t, "fail", runDoctor(c, cloudTrouble).finding("pause").Result)

		c.Do("local", "preempt", "started", "--notice", "0s")
		c.AwaitFile("trace", "started 2")
		c.Write("go", "")
		c.Finish("started", succeeded)
		assert.True(t, saysPaused(c.Status("held")), "%+v", c.Status("held"))
		assert.Equal(t, 2, c.API().VMsRequested())

		c.Do("resume")
		c.Finish("held", succeeded)
		assert.Empty(t, c.Expect(0, "list").Stderr)
	})
}

func TestOperatorsMessagesCountByPublishTime(t *testing.T) {
	api := newCloud(t).DrivenBy("events only").API()
	pushAt(api, 30, "operator", "pause", "")
	pushAt(api, 20, "operator", "resume", "")
	pushAt(api, 12, "submit", "submit", "id: before\nrun: echo ran")
	pushAt(api, 16, "submit", "submit", "id: after\nrun: echo ran")
	pushAt(api, 15, "operator", "cancel-all", "{}")
	pushAt(api, 10, "operator", "cancel-all", "{}")
	pushAt(api, 13, "submit", "submit", "id: late\nrun: echo ran")
	api.Finish("before", cancelled)
	api.Finish("late", cancelled)
	assert.True(t, saysPaused(api.Status("after")))

	pushAt(api, 50, "submit", "cancel-all", "")
	pushAt(api, 51, "submit", "resume", "")
	pushAt(api, 52, "operator", "cancel-all", `{"label": "client=acme"}`)
	for id, why := range map[string]string{"50": "is for operators", "51": "is for operators", "52": "takes no keys"} {
		assert.Contains(t, api.AwaitControl("rejections/m-"+id+"/"+id+".json"), why)
	}
	assert.True(t, saysPaused(api.Status("after")))
	assert.Zero(t, api.VMsRequested())

	pushAt(api, 40, "operator", "resume", "")
	pushAt(api, 30, "operator", "pause", "")
	api.Finish("after", succeeded)
	api.Do("run", "--", "true")
}

func TestUnreadableControlsHoldJobsAndLoseNone(t *testing.T) {
	api := sweptCloud(t)
	const newer = `{"version": 99, "paused": "partly"}`
	overwriteControl(api, "controls.json", newer)
	api.Submit("job", "run: echo ran")
	assert.Contains(t, api.Status("job").Message, "could not be read")
	assert.Contains(t, api.Expect(cloudTrouble, "resume").Stderr, "newer release")
	assert.Contains(t, runDoctor(api.Cloud, cloudTrouble).finding("pause").Detail, "newer release")
	assert.JSONEq(t, newer, api.AwaitControl("controls.json"))
	assert.Zero(t, api.VMsRequested())

	// The resume that is still being delivered replaces what is only damaged.
	overwriteControl(api, "controls.json", "not JSON")
	api.Finish("job", succeeded)
}

func TestCancelByLabelAndAll(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("done", "labels: {client: acme}\nrun: echo ran")
		done := c.Finish("done", succeeded)
		c.Submit("a", "labels: {client: acme, note: 'x=1, y'}"+gated)
		c.Submit("b", "labels: {client: acme}"+gated)
		c.AwaitFile("trace", "started 1\nstarted 1")
		c.Do("pause")
		c.Submit("c", "labels: {client: acme-2}"+gated)

		assert.Equal(t, []string{"c", "b", "a"}, idsOf(t, c.Do("cancel", "--all", "--dry-run", "--json")))
		assert.Equal(t, []string{"b", "a"}, idsOf(t, c.Do("cancel", "--label", "client=acme", "--dry-run", "--json")))
		assert.Equal(t, "[]\n", c.Do("cancel", "--label", "absent=", "--json"))
		assert.Contains(t, c.Expect(0, "cancel", "--label", "client=amce").Stderr, "No unfinished job has client=amce")
		assert.Equal(t, []string{"a"}, idsOf(t, c.Do("cancel", "--label", "client=acme", "--label", "note=x=1, y", "--json")))
		c.Finish("a", cancelled)
		assert.Equal(t, []string{"c", "b"}, idsOf(t, c.Do("cancel", "--all", "--json")))
		c.Finish("b", cancelled)
		c.Finish("c", cancelled)
		assert.Equal(t, done, c.Status("done"))

		c.Do("resume")
		c.Do("run", "--", "true")
	})
}

func TestOperatorsMistakesAreCaughtWithoutACloud(t *testing.T) {
	c := newUser(t)
	for line, said := range map[string]string{
		"cancel":                       "needs ID",
		"cancel job --all":             "only one of",
		"cancel --all --label a=b":     "only one of",
		"cancel job --dry-run":         "--dry-run goes with",
		"cancel --label client":        "client=acme",
		"retry job --budget ten":       "not an amount",
		"retry job.two":                "cannot be a job's ID",
		"submit --id job.r2 -- true":   "cannot be an ID",
		"dead-letters replay":          "either the IDs",
		"dead-letters discard 1 --all": "either the IDs",
	} {
		assert.Contains(t, c.Expect(badInput, strings.Fields(line)...).Stderr, said, line)
	}
	assert.NoDirExists(t, c.Home+"/local")
}

func TestRetryMakesOneJobThatGoesOn(t *testing.T) {
	c := newCloud(t)
	api, id := c.API(), strings.Repeat("a", 63)
	c.Submit(id, `
run: |
  `+commit+`
  [ -z "$MAYFLY_RESUME_FROM" ] || from=$(cat "$MAYFLY_RESUME_FROM/state")
  echo "${MAYFLY_JOB_ID##*a} from ${from:-the start}." >> "$HOST/trace"
  case $MAYFLY_JOB_ID in *.r2) sleep 600;; *.r*) exit;; esac
  durable one; exit 1`)
	first := c.Finish(id, jobFailed)

	api.Publish("retry", fmt.Sprintf(`{"id": %q}`, id), fmt.Sprintf(`{"id": %q}`, id))
	assert.Equal(t, id+".r2\n", c.Do("retry", id))
	c.AwaitFile("trace", ".r2 from")
	assert.Contains(t, api.OK(http.MethodGet, api.VMPath(id+".r2"), ""), "mayfly-job-suffix")
	assert.Contains(t, c.Expect(badInput, "retry", id, "--fresh").Stderr, "already repeats")
	assert.Contains(t, c.Expect(badInput, "retry", id+".r2").Stderr, "is still")
	tooEarly := fmt.Sprintf(`{"id": "%s.r2"}`, id)
	pushAt(api, 1, "submit", "retry", tooEarly)
	c.Do("cancel", id+".r2")
	second := c.Finish(id+".r2", cancelled)
	assert.InDelta(t, 2*first.CostUSD, second.CostUSD, first.CostUSD/2, "each ran for the minimum that bills")
	pushAt(api, 1, "submit", "retry", tooEarly)
	c.Expect(badInput, "status", id+".r3")

	assert.Equal(t, id+".r3\n", c.Do("retry", id+".r2"))
	c.Finish(id+".r3", succeeded)
	assert.Contains(t, c.Expect(badInput, "retry", id+".r3").Stderr, "--fresh")
	fresh := harness.Decode[map[string]any](t, c.Do("retry", id+".r3", "--fresh", "--json"))
	assert.Equal(t, []any{id + ".r4", id + ".r3", 0.0, nil}, []any{fresh["id"], fresh["retry_of"], fresh["prior_cost_usd"], fresh["checkpoint"]})
	c.Finish(id+".r4", succeeded)
	assert.Equal(t, " from the start.\n.r2 from one.\n.r3 from one.\n.r4 from the start.\n", c.Read("trace"))
	assert.Equal(t, first, c.Status(id))

	ids := api.Publish("retry", `{"id": "typo"}`, fmt.Sprintf(`{"id": %q, "budget": -1}`, id))
	assert.Contains(t, api.AwaitControl("rejections/typo/"+ids[0]+".json"), "there is no job")
	assert.Contains(t, api.AwaitControl("rejections/"+id+"/"+ids[1]+".json"), "not an amount")
	c.Expect(badInput, "status", "typo")
}

type deadLetter struct {
	ID, Source, Action, Caution, Refusal string
	JobID                                string `json:"job_id"`
}

func TestDeadLettersAreListedAndReplayed(t *testing.T) {
	api := newCloud(t).DrivenBy("events only").API()
	letters := func(args ...string) []deadLetter {
		return harness.Decode[[]deadLetter](t, api.Do(append([]string{"dead-letters", "--json"}, args...)...))
	}
	// Made anew with the fewest attempts that Pub/Sub allows.
	for _, name := range []string{"submit", "operator", "sweep"} {
		path := "/v1/projects/$MAYFLY_PROJECT/subscriptions/mayfly-local-" + name
		impatient := strings.NewReplacer(`"maxDeliveryAttempts":100`, `"maxDeliveryAttempts":5`, `"4s"`, `"0.250s"`).
			Replace(strings.Join(strings.Fields(api.OK(http.MethodGet, path, "")), ""))
		api.OK(http.MethodDelete, path, "")
		api.OK(http.MethodPut, path, impatient)
	}
	publish := func(topic, action string) {
		api.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/mayfly-local-"+topic+":publish", fmt.Sprintf(`{"messages": [{"attributes": {"action": %q}}]}`, action))
	}
	api.Do("local", "fault", "functions-down")
	api.Publish("", "id: unwanted\nrun: echo ran")
	publish("operator", "cancel-all")
	publish("submit", "pause")
	publish("sweep", "")
	api.Until("the first four are given up", func() bool { return len(letters()) == 4 })
	api.Publish("", "id: wanted\nrun: echo ran", "run: echo nameless")
	api.Until("all are given up", func() bool { return len(letters()) == 6 })
	api.Do("local", "fault", "clear")

	all := letters("list")
	find := func(source, action, jobID string) deadLetter {
		i := slices.IndexFunc(all, func(l deadLetter) bool {
			return l.Source == source && l.Action == action && strings.HasPrefix(l.JobID, jobID)
		})
		require.GreaterOrEqual(t, i, 0, "%+v", all)
		return all[i]
	}
	cancelAll, forged, nameless := find("operator", "cancel-all", ""), find("submit", "pause", ""), find("submit", "submit", "m-")
	assert.Len(t, letters("replay", "--all", "--dry-run"), 4)
	assert.Contains(t, api.Expect(badInput, "dead-letters", "replay", forged.ID).Stderr, "cannot be replayed")
	api.Expect(badInput, "dead-letters", "discard", forged.ID, "404")
	require.Equal(t, all, letters())

	// Replayed first, the cancel-all still hits only the job that was published before it.
	assert.Len(t, letters("replay", cancelAll.ID), 1)
	api.AwaitControl("controls.json")
	assert.Len(t, letters("replay", "--all"), 4)
	api.Finish("unwanted", cancelled)
	api.Finish("wanted", succeeded)
	api.Finish(nameless.JobID, succeeded)
	assert.Equal(t, []deadLetter{forged}, letters("discard", "--all"))
	assert.Empty(t, letters())
}

func TestADeadLetterWithoutAnIDIsNotRunTwiceUnasked(t *testing.T) {
	api := newCloud(t).API()
	pushAt(api, 7, "submit", "submit", "run: echo ran")
	api.Finish("m-7", succeeded)
	api.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/mayfly-local-dead-letter:publish", fmt.Sprintf(`{"messages": [{"data": %q, "attributes": {
		"CloudPubSubDeadLetterSourceSubscription": "mayfly-local-submit", "CloudPubSubDeadLetterSourceTopicPublishTime": "2020-12-01T10:00:07.000+00:00"}}]}`,
		base64.StdEncoding.EncodeToString([]byte("run: echo ran"))))
	result := api.Expect(0, "dead-letters", "replay", "--all")
	assert.Contains(t, result.Stderr, "may have been accepted as m-7")
	assert.Empty(t, result.Stdout)
}

func TestAMessageThatWasGivenUpTwiceIsReplayedOnce(t *testing.T) {
	api := newCloud(t).API()
	letter := fmt.Sprintf(`{"data": %q, "attributes": {
		"CloudPubSubDeadLetterSourceSubscription": "mayfly-local-submit", "CloudPubSubDeadLetterSourceTopicPublishTime": "2020-12-01T10:00:07.000+00:00"}}`,
		base64.StdEncoding.EncodeToString([]byte("run: echo ran")))
	api.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/mayfly-local-dead-letter:publish", `{"messages": [`+letter+","+letter+"]}")
	result := api.Expect(0, "dead-letters", "replay", "--all")
	assert.Contains(t, result.Stderr, "may be a copy of the dead letter")
	assert.Contains(t, result.Stderr, "Replayed 1 dead letter.")
}

func TestSweepsDoNotPileUpBehindSlowFunctions(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--sweep", "0s")
	c.Do("local", "fault", "functions-down")
	c.Do("local", "up", "--sweep", "1ms")
	api := c.API()
	var pushes []harness.Call
	c.Until("sweeps have been pushed again and again", func() bool {
		pushes = slices.DeleteFunc(api.Calls(), func(call harness.Call) bool { return !strings.HasSuffix(call.URL, "/sweep") })
		return len(pushes) >= 5
	})
	// Of two messages, the fifth push is a third try, which follows two backoffs.
	assert.GreaterOrEqual(t, pushes[4].Start.Sub(pushes[0].Start), 750*time.Millisecond)
}
