package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

const (
	stoppingVMs = 100
	// probes is how many jobs finish in each half, one in each probePause. That outlasts a recheck's wait, and its
	// first refusal.
	probes, probePause = 15, 3 * time.Second
)

// BenchmarkWhileOthersStop times final reports to their deletes: in peace, and then while other VMs stay in STOPPING.
// Unlike BenchmarkSerialCalls it includes the time for which Pub/Sub holds a report back.
func BenchmarkWhileOthersStop(b *testing.B) {
	s := newSite(b)
	s.slow()
	ids := s.publishJobs(2*probes+stoppingVMs, "")
	s.Until("every job runs", func() bool { return s.fleet.reached(ids, 1) })
	s.awaitRest()
	alone := s.timeDeletes(ids[:probes])

	s.Do("local", "fault", "hold-stop")
	others := ids[2*probes:]
	s.fleet.finishOnly(others...)
	s.Until("the others are stopping", func() bool { return strings.Count(s.Do("resources"), "STOPPING") >= stoppingVMs })
	beside := s.timeDeletes(ids[probes : 2*probes])

	f := figures{
		"ms-alone": milliseconds(median(alone)), "ms-beside": milliseconds(median(beside)),
		"ms-alone-worst": milliseconds(slices.Max(alone)), "ms-beside-worst": milliseconds(slices.Max(beside)),
		"hints-refused": float64(s.watch.unacknowledged.Load()), "rechecks-refused": float64(s.recheck.unacknowledged.Load()),
	}
	f["ratio"] = f["ms-beside"] / f["ms-alone"]
	assert.LessOrEqual(b, f["ratio"], 2.0)
	assert.LessOrEqual(b, f["ms-beside-worst"]/f["ms-alone-worst"], 2.0, "the slowest")
	f.report(b)
	s.Do("local", "fault", "clear")
}

// timeDeletes lets jobs finish in turn, and returns the time from each one's end to the reply to its VM's delete.
func (s *site) timeDeletes(ids []string) (times []time.Duration) {
	for _, id := range ids {
		next := time.After(probePause)
		s.fleet.finishOnly(id)
		ended := time.Now()
		s.Until("the VM of "+id+" is being deleted", func() bool {
			time.Sleep(time.Second) // The calls are timed by the cloud, and a list of them is long.
			calls := s.Calls()
			i := slices.IndexFunc(calls, func(c harness.Call) bool {
				return isDelete(c) && strings.Contains(c.URL, string(protocol.KeyOf(id))) && !c.End.IsZero()
			})
			if i >= 0 {
				times = append(times, calls[i].End.Sub(ended))
			}
			return i >= 0
		})
		<-next
	}
	return times
}
