package bench

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/harness"
)

const (
	// mostColdStart leaves out Google's own start of the container.
	mostColdStart = time.Second
	// mostSweep is the time between two sweeps.
	mostSweep = time.Minute
	// largestMessage is Pub/Sub's limit.
	largestMessage = 10_000_000
)

// largestKeys fill a job almost to its limit.
var largestKeys = fmt.Sprintf(`,"setup":%q`, strings.Repeat("true; ", (spec.MaxBytes-1<<10)/6))

// BenchmarkColdStart times a function from exec to the first call that its first push leads to.
// Not to the answer: submit writes the record twice, and so waits a second for Storage, warm or cold.
func BenchmarkColdStart(b *testing.B) {
	s := newSite(b)
	s.Do("local", "fault", "drop-hints")
	s.slow()
	f := figures{}
	times := map[*service][]time.Duration{}
	for i := range repeats {
		id := fmt.Sprint("job-", i)
		cold := func(v *service, body []byte) {
			began := time.Now()
			v.mustAcknowledge(body)
			all := s.Calls()
			first := slices.IndexFunc(all, func(c harness.Call) bool { return c.Caller == "controller" && c.Start.After(began) })
			require.GreaterOrEqual(b, first, 0, "%s made no call", v.name)
			times[v] = append(times[v], all[first].Start.Sub(began))
			f["MB-"+v.name] = max(f["MB-"+v.name], v.scaleToZero().largestMB)
		}
		cold(s.submit, push(i, fmt.Sprintf(`{"id":%q,"run":"true"}`, id), "{}"))
		s.Until(id+" runs", func() bool { return s.fleet.reached([]string{id}, 1) })
		s.awaitRest()
		cold(s.watch, s.reportPush(id))
		s.awaitRest()
		cold(s.sweep, push(i, "{}", "{}"))
	}
	for v, took := range times {
		f["ms-"+v.name] = milliseconds(median(took))
		assert.Less(b, median(took), mostColdStart, v.name)
		assert.Less(b, f["MB-"+v.name], s.module.memoryMB, v.name)
	}
	f.report(b)
}

// BenchmarkFunctionMemory fills one instance of each function with the most that it can be given.
func BenchmarkFunctionMemory(b *testing.B) {
	b.Run("submit-and-watch", func(b *testing.B) {
		s := newSite(b)
		s.Do("local", "fault", "drop-hints")
		s.slow()
		var ids []string
		for i := range repeats * s.module.concurrency {
			ids = append(ids, fmt.Sprint("job-", i))
		}
		f := figures{"MB-allowed": s.module.memoryMB}
		f["MB-submit"] = s.submit.peakOver(len(ids), func(i int) []byte {
			return push(i, fmt.Sprintf(`{"id":%q,"run":"true"%s}`, ids[i], largestKeys), "{}")
		})
		s.Until("every job runs", func() bool { return s.fleet.reached(ids, 1) })
		f["MB-watch"] = s.watch.peakOver(len(ids), func(i int) []byte { return s.reportPush(ids[i]) })
		// Whoever may submit can publish these, and an instance that dies of them is sent them again.
		oversized := strings.Repeat("x", largestMessage)
		f["MB-submit-oversized"] = s.submit.peakOver(2*s.module.concurrency, func(i int) []byte { return push(len(ids)+i, oversized, "{}") })
		for _, unit := range []string{"MB-submit", "MB-watch", "MB-submit-oversized"} {
			assert.Less(b, f[unit], s.module.memoryMB, unit)
		}
		f.report(b)
	})
	b.Run("sweep", func(b *testing.B) { busySweep(b, *manyJobs, "") })
	// The peak comes from one page of VMs, and Compute's longest holds 500.
	b.Run("sweep-of-largest-jobs", func(b *testing.B) { busySweep(b, min(*manyJobs, 500), largestKeys) })
}

// busySweep measures a sweep over many running jobs, which must also find one orphan among their VMs.
func busySweep(b *testing.B, jobs int, keys string) {
	s := newSite(b)
	// One sweep brings the records up to date, at far less cost than each job's events.
	s.Do("local", "fault", "drop-hints")
	ids := s.publishJobs(jobs, keys)
	s.Until("every job runs", func() bool { return s.fleet.reached(ids, 1) })
	s.awaitRest()
	s.sweepOnce()
	s.sweep.scaleToZero()
	s.addOrphan("orphan")
	s.slow()

	began := time.Now()
	made := s.callsDuring("controller", s.sweepOnce)
	took, used := time.Since(began), s.sweep.scaleToZero()
	assert.Equal(b, 1, int(made.matching("compute.instances.delete")), "only the orphan is deleted")
	assert.Zero(b, made.matching("compute.instances.get"), "the list says enough of a VM that is simply running")
	assert.Less(b, took, mostSweep)
	assert.Less(b, used.largestMB, s.module.memoryMB)
	figures{
		"active-jobs": float64(len(ids)), "s": took.Seconds(), "cpu-s": used.cpu.Seconds(), "MB": used.largestMB, "MB-allowed": s.module.memoryMB,
		"calls": made.total(), "compute-calls": made.matching("compute."),
	}.report(b)
}

// peakOver keeps one new instance full until it has answered a number of pushes, and returns its peak memory.
func (v *service) peakOver(pushes int, body func(i int) []byte) (megabytes float64) {
	var senders sync.WaitGroup
	for first := range v.module.concurrency {
		senders.Go(func() {
			for i := first; i < pushes; i += v.module.concurrency {
				v.mustAcknowledge(body(i))
			}
		})
	}
	senders.Wait()
	used := v.scaleToZero()
	assert.Equal(v.b, 1, used.instances)
	return used.largestMB
}

func (v *service) mustAcknowledge(body []byte) {
	reply := httptest.NewRecorder()
	v.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	assert.Equal(v.b, http.StatusNoContent, reply.Code, v.name)
}

func push(id int, data, attributes string) []byte {
	return fmt.Appendf(nil, `{"message":{"messageId":"%d","attributes":%s,"data":"%s"}}`, id, attributes, base64.StdEncoding.EncodeToString([]byte(data)))
}

// reportPush is the notification of a job's first report.
func (s *site) reportPush(id string) []byte {
	return push(0, "", fmt.Sprintf(`{"eventType":"OBJECT_FINALIZE","bucketId":%q,"objectId":%q}`,
		s.Vars["MAYFLY_DATA_BUCKET"], protocol.Node{JobID: id, Launch: 1}.ReportName()))
}
