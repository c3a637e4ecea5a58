package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// BenchmarkGroup times a submit until Compute has taken the last of its inserts.
func BenchmarkGroup(b *testing.B) {
	s := newSite(b)
	s.slow()
	s.Do("local", "fault", "hold-boot")
	took := map[int][]float64{}
	inserts := func() float64 { return s.callsOf("controller").matching("compute.instances.create") }
	var teardown time.Duration
	// The first round starts the functions and their connections.
	for round := range repeats + 1 {
		for _, nodes := range []int{1, 32} {
			id, before, began := fmt.Sprintf("job-%d-%d", nodes, round), inserts(), time.Now()
			s.Publish("", fmt.Sprintf(`{"id":%q,"run":"torchrun train.py","gpu":"H100:8","nodes":%d}`, id, nodes))
			s.Until("every VM is asked for", func() bool { return inserts() >= before+float64(nodes) })
			answered := map[string]time.Time{}
			var last time.Time
			for _, call := range s.Calls() {
				if call.IsInsert() && call.Start.After(began) && answered[call.URL].IsZero() {
					if answered[call.URL] = call.End; call.End.After(last) {
						last = call.End
					}
				}
			}
			require.Len(b, answered, nodes)
			if round > 0 {
				took[nodes] = append(took[nodes], milliseconds(last.Sub(began)))
			}
			s.awaitRest()
			cancelledAt := time.Now()
			s.Do("cancel", id)
			s.Finish(id, 4)
			teardown = time.Since(cancelledAt)
			s.awaitRest()
		}
	}
	f := figures{"ms-for-1": median(took[1]), "ms-for-32": median(took[32]), "ratio": median(took[32]) / median(took[1])}
	f["compute-calls/VM"], f["s-to-release-32"] = s.callsOf("controller").matching("compute.")/inserts(), teardown.Seconds()
	assert.LessOrEqual(b, f["ratio"], 2.0)
	if testing.Verbose() {
		b.Log(took, s.callsOf("controller"))
	}
	f.report(b)
}

// arrayLanes is the same for both sizes, so that the larger array has ten times the tasks for each.
const arrayLanes = 40

// BenchmarkArray runs tasks that do nothing, with the real agent on scripted machines.
func BenchmarkArray(b *testing.B) {
	var few figures
	b.Run(fmt.Sprintf("tasks=%d", *manyJobs), func(b *testing.B) {
		few = array(b, *manyJobs)
		few.report(b)
	})
	b.Run(fmt.Sprintf("tasks=%d", *manyJobs*10), func(b *testing.B) {
		require.NotNil(b, few, "there is no smaller array to compare with")
		many := array(b, *manyJobs*10)
		for name, unit := range map[string]string{"calls": "calls/task", "agent-calls": "agent-calls/task", "time": "ms/task", "cpu": "cpu-ms/task", "instance": "MB-largest-instance"} {
			many["growth-"+name] = many[unit] / few[unit]
			assert.LessOrEqual(b, many[unit]/few[unit], mostGrowth, "growth of %s", unit)
		}
		many.report(b)
	})
}

func array(b *testing.B, tasks int) figures {
	s := newSite(b)
	s.slow()
	s.Do("local", "up", "--sweep", "1m")
	began := time.Now()
	s.Publish("", fmt.Sprintf(`{"id":"array","run":"true","gpu":"H100:8","count":%d,"parallel":%d}`, tasks, arrayLanes))
	s.AwaitControl("results/array.json")
	took := time.Since(began)
	s.awaitRest()

	n := float64(tasks)
	f := figures{"ms/task": milliseconds(took) / n, "calls/task": s.callsOf("controller").total() / n, "agent-calls/task": s.callsOf("worker").total() / n, "s": took.Seconds()}
	s.Do("local", "fault", "clear")
	s.Finish("array", 0)
	assert.Empty(b, s.Resources(), "left behind")
	results := s.Names("$MAYFLY_CONTROL_BUCKET", "results/array.")
	require.Len(b, results, tasks+1)
	for i := range tasks {
		id := fmt.Sprint("array.", i)
		_, found := slices.BinarySearch(results, "results/"+id+".json")
		require.True(b, found, "%s has no result", id)
		require.Len(b, s.fleet.runsOf(id), 1, id)
	}
	s.closing.Store(true)
	for _, v := range s.services() {
		used := v.scaleToZero()
		f["cpu-ms/task"] += milliseconds(used.cpu) / n
		f["MB-largest-instance"] = max(f["MB-largest-instance"], used.largestMB)
	}
	if testing.Verbose() {
		b.Log(s.callsOf("controller"), s.callsOf("worker"))
	}
	return f
}

// shortBoot is what the local cloud adds to a boot here. Google's VMs take minutes.
const shortBoot = 10 * time.Second

// BenchmarkReuse runs real commands on real agents, and times from the end of one to the start of the next.
func BenchmarkReuse(b *testing.B) {
	const tasks, parallel = 50, 4
	c := harness.New(b)
	for _, fault := range [][]string{{"latency", latency.String()}, {"strict-writes"}, {"slow-boot", shortBoot.String()}} {
		c.Do(append([]string{"local", "fault"}, fault...)...)
	}
	c.Write("code/train.py", "print('hello')\n")
	c.Submit("array", fmt.Sprintf(`
count: %d
parallel: %d
gpu: H100:8
workdir: code
run: |
  began=$(date +%%s%%N); sleep 1; echo done | tee "$MAYFLY_OUTPUT_DIR/result"
  echo "$GCE_METADATA_HOST $began $(date +%%s%%N)" >> "$HOST/trace"`, tasks, parallel))
	c.Finish("array", 0)
	assert.Equal(b, parallel, c.API().VMsRequested())

	var gaps []float64
	ended := map[string]float64{}
	for line := range strings.Lines(c.Read("trace")) {
		words := strings.Fields(line)
		from, fromErr := strconv.ParseFloat(words[1], 64)
		to, toErr := strconv.ParseFloat(words[2], 64)
		require.True(b, fromErr == nil && toErr == nil, line)
		if before, reused := ended[words[0]]; reused {
			gaps = append(gaps, (from-before)/1e6)
		}
		ended[words[0]] = to
	}
	require.Len(b, gaps, tasks-parallel)
	f := figures{"VMs": float64(len(ended)), "ms-median-gap": median(gaps), "ms-longest-gap": slices.Max(gaps), "ms-boot": milliseconds(shortBoot)}
	assert.Less(b, f["ms-longest-gap"], f["ms-boot"]/10)
	f.report(b)
}
