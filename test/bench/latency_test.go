package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

const latency = 50 * time.Millisecond

// The job ignores SIGTERM, so that a notice is not followed at once by a final report.
const waitingJob = `{"id": %q, "run": "trap '' TERM; until [ -e %s/%[1]s ]; do sleep 0.05; done"}`

// path is one stretch of a job's life, from a trigger to the Compute call that answers it.
type path struct {
	name   string
	faults []string
	// running says whether the job is under way before the trigger.
	running bool
	trigger func(api harness.API, id string)
	target  func(harness.Call) bool
	// viaAgent counts the agent's report as the first call.
	viaAgent bool
	most     int
}

func BenchmarkSerialCalls(b *testing.B) {
	preempt := func(api harness.API, id string) { api.Do("local", "preempt", id) }
	for _, p := range []path{
		{name: "event-to-insert", trigger: submit, target: harness.Call.IsInsert, most: 4},
		{name: "final-report-to-delete", running: true, trigger: letFinish, target: isDelete, most: 6},
		{name: "notice-to-insert", running: true, trigger: preempt, target: harness.Call.IsInsert, most: 6},
		{name: "notice-to-insert-without-audit-log", faults: []string{"drop-audit"}, running: true, trigger: preempt, target: harness.Call.IsInsert, viaAgent: true, most: 6},
	} {
		b.Run(p.name, p.measure)
	}
}

func submit(api harness.API, id string)    { api.Publish("", fmt.Sprintf(waitingJob, id, api.Dir)) }
func letFinish(api harness.API, id string) { api.Write(id, "") }

func isDelete(call harness.Call) bool {
	return call.Method == http.MethodDelete && strings.Contains(call.URL, "/instances/")
}

// measure reports the worst count and the median time.
func (p path) measure(b *testing.B) {
	api := harness.New(b).DrivenBy("events only").API()
	api.Do("run", "--", "true") // Warms the cache of templates.
	for _, fault := range p.faults {
		api.Do("local", "fault", fault)
	}
	api.Do("local", "fault", "latency", latency.String())

	var times []time.Duration
	worst := 0
	for range repeats {
		id := fmt.Sprintf("job-%d", len(times))
		if p.running {
			submit(api, id)
			api.Until(id+" runs", func() bool { return strings.Contains(api.Try("status", "--json", id).Stdout, `"state": "running"`) })
		}
		before := awaitQuiet(api)
		p.trigger(api, id)
		calls, took := p.follow(api, before)
		worst, times = max(worst, calls), append(times, took)

		letFinish(api, id)
		api.Finish(id, 0)
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(worst), "serial-calls")
	b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "ms")
	require.LessOrEqual(b, worst, p.most, "serial calls")
}

// awaitQuiet waits until no function has run for a while, so that only the trigger's calls are counted.
func awaitQuiet(api harness.API) (calls int) {
	api.Until("the functions are idle", func() bool {
		all := api.Calls()
		calls = len(all)
		return !slices.ContainsFunc(all, func(c harness.Call) bool {
			return c.Caller == "push" && (c.End.IsZero() || time.Since(c.End) < time.Second)
		})
	})
	return calls
}

// follow counts from the first function's invocation, or the agent's report, to the target's reply.
func (p path) follow(api harness.API, before int) (serial int, took time.Duration) {
	var calls []harness.Call
	api.Until("the target call has returned", func() bool {
		calls = api.Calls()[before:]
		i := slices.IndexFunc(calls, p.target)
		calls = calls[:i+1]
		return i >= 0 && !calls[i].End.IsZero()
	})
	first := slices.IndexFunc(calls, func(c harness.Call) bool {
		return c.Caller == "push" || (p.viaAgent && c.Caller == "worker" && strings.Contains(c.URL, "name=signals"))
	})
	took = calls[len(calls)-1].End.Sub(calls[first].Start)
	if p.viaAgent {
		serial = 1
	}
	return serial + longestChain(slices.DeleteFunc(calls[first:], func(c harness.Call) bool { return c.Caller != "controller" })), took
}

// longestChain counts the most calls that each began after the one before had returned, ending with the last.
func longestChain(calls []harness.Call) int {
	depth := make([]int, len(calls))
	for i, call := range calls {
		depth[i] = 1
		for j, earlier := range calls[:i] {
			// By starts: a reply can reach its client just before the server notes the call's end.
			if call.Start.Sub(earlier.Start) >= latency {
				depth[i] = max(depth[i], depth[j]+1)
			}
		}
	}
	return depth[len(calls)-1]
}
