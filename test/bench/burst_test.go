package bench

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/test/harness"
)

var manyJobs = flag.Int("jobs", 1000, "the number of active jobs under load; a tenth and a hundred times as many are measured too")

// mostGrowth bounds what a job may cost among many, against what it costs among a tenth as many.
const mostGrowth = 1.5

// BenchmarkBurst submits jobs at once, preempts a tenth of them in one second, and lets all finish at once.
func BenchmarkBurst(b *testing.B) {
	var few figures
	b.Run(fmt.Sprintf("jobs=%d", *manyJobs/10), func(b *testing.B) {
		few = burst(b, *manyJobs/10)
		few.report(b)
	})
	b.Run(fmt.Sprintf("jobs=%d", *manyJobs), func(b *testing.B) {
		require.NotNil(b, few, "there is no smaller burst to compare with")
		many := burst(b, *manyJobs)
		for name, unit := range map[string]string{
			// A small burst moves faster and so meets more 429s, which would hide growth in the other calls.
			"calls": "calls/job", "calls-but-429s": "calls-but-429s/job",
			// Instances are capped, so their memory for each job is bound to fall. That of one must not rise.
			"memory": "MB/job", "instance": "MB-largest-instance",
			"time": "ms/job", "cpu": "cpu-ms/job",
		} {
			many["growth-"+name] = many[unit] / few[unit]
			assert.LessOrEqual(b, many[unit]/few[unit], mostGrowth, "growth of %s", unit)
		}
		many.report(b)
	})
}

func burst(b *testing.B, jobs int) figures {
	s := newSite(b)
	s.slow()
	s.Do("local", "up", "--sweep", "1m")

	began := time.Now()
	ids := s.publishJobs(jobs, "")
	s.Until("every job runs", func() bool { return s.fleet.reached(ids, 1) })
	allRunning := time.Since(began)
	s.awaitRest()

	victims, preemptedAt := ids[:jobs/10], time.Now()
	s.preempt(victims)
	preempting := time.Since(preemptedAt)
	assert.Less(b, preempting, time.Second, "the preemptions must fall within one second")
	s.Until("every preempted job runs again", func() bool { return s.fleet.reached(victims, 2) })
	recovery := time.Since(preemptedAt)

	finishedAt := time.Now()
	s.fleet.finish()
	s.awaitRelease()
	took, teardown := time.Since(began), time.Since(finishedAt)
	s.awaitRest()

	made, n := s.callsOf("controller"), float64(jobs)
	f := figures{
		"ms/job": milliseconds(took) / n, "calls/job": made.total() / n, "compute-calls/job": made.matching("compute.") / n,
		"412s/job": made.matching(" 412") / n, "calls-but-429s/job": (made.total() - made.matching(" 429")) / n,
		"s-to-preempt": preempting.Seconds(), "s-until-all-run": allRunning.Seconds(), "s-until-all-recover": recovery.Seconds(), "s-until-all-released": teardown.Seconds(),
	}
	s.checkRuns(ids, victims)
	assert.Empty(b, s.Resources(), "left behind")
	s.closing.Store(true)
	for _, v := range s.services() {
		used := v.scaleToZero()
		f["cpu-ms/job"] += milliseconds(used.cpu) / n
		f["MB/job"] += used.totalMB / n
		f["MB-largest-instance"] = max(f["MB-largest-instance"], used.largestMB)
		f["redeliveries/job"] += float64(v.unacknowledged.Load()) / n
	}
	assert.Less(b, f["MB-largest-instance"], s.module.memoryMB)
	if testing.Verbose() {
		b.Log(made)
	}
	return f
}

// preempt gives every other job its two minutes' notice, and cuts the power of the rest. Their events are let
// through together at the end, or handling the first would keep this machine from preempting the last in time.
func (s *site) preempt(ids []string) {
	s.watch.mu.Lock()
	defer s.watch.mu.Unlock()
	var requests errgroup.Group
	for i, id := range ids {
		preemption := localcloud.Preemption{JobID: id}
		if i%2 == 1 {
			preemption.Notice = new(spec.Duration(0))
		}
		requests.Go(func() error {
			_, err := s.controls.Preempt(context.Background(), preemption)
			return err
		})
	}
	require.NoError(s.b, requests.Wait())
}

// checkRuns holds what the VMs did, and what list says, to one whole run for each job.
func (s *site) checkRuns(ids, victims []string) {
	statuses := harness.Decode[[]harness.Status](s.b, s.Do("list", "--json", "--limit", "0"))
	require.Len(s.b, statuses, len(ids))
	for _, status := range statuses {
		runs, outcomes := s.fleet.runsOf(status.ID), []string{"succeeded"}
		if slices.Contains(victims, status.ID) {
			outcomes = []string{"preempted", "succeeded"}
		}
		require.Equal(s.b, outcomes, status.Outcomes(), status.ID)
		require.True(s.b, status.State == "succeeded" && status.Released, "%+v", status)
		require.Len(s.b, runs, len(outcomes), status.ID)
		require.True(s.b, runs[len(runs)-1].completed, status.ID)
		if len(runs) == 2 {
			require.True(s.b, !runs[0].completed && runs[0].ended.Before(runs[1].began), "the attempts of %s overlap: %+v", status.ID, runs)
			require.NotEmpty(s.b, runs[1].order.Restore, status.ID)
			require.Equal(s.b, protocol.SnapshotPrefix(status.ID, 1, 1), runs[1].order.Restore[0].Prefix)
		}
	}
}
