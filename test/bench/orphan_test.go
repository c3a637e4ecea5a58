package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/test/harness"
)

const mostSweepsToReap = 2

// BenchmarkOrphan counts the sweeps from the request for a VM that no job owns to its delete, with every event lost.
// The worst moment for it to appear is just after a sweep has listed the VMs; that sweep counts as the first.
func BenchmarkOrphan(b *testing.B) {
	s := newSite(b)
	s.Do("local", "fault", "drop-hints")
	s.slow()
	var times []time.Duration
	worst := 0
	for i := range repeats {
		listed := s.callsOf("controller").matching("compute.instances.list")
		await := s.startSweep()
		s.Until("the sweep has listed the VMs", func() bool { return s.callsOf("controller").matching("compute.instances.list") > listed })
		vm := s.addOrphan(fmt.Sprint("orphan-", i))
		await()

		sweeps, began := 1, time.Now()
		for ; s.deleteOf(vm).IsZero() && sweeps <= mostSweepsToReap; sweeps++ {
			began = time.Now()
			s.sweepOnce()
		}
		worst, times = max(worst, sweeps), append(times, s.deleteOf(vm).Sub(began))
		if !assert.LessOrEqual(b, sweeps, mostSweepsToReap) {
			break
		}
		s.Until("the orphan and its disk are gone", func() bool { return len(s.Resources()) == 0 })
	}
	figures{"sweeps": float64(worst), "ms-into-last-sweep": milliseconds(median(times))}.report(b)
}

// addOrphan creates a VM with the deployment's name and label but no job, and returns its path once it runs.
func (s *site) addOrphan(id string) (path string) {
	const instances = "/compute/v1/projects/$MAYFLY_PROJECT/zones/us-central1-a/instances"
	deployment := localcloud.Deployment()
	name := protocol.Node{JobID: id, Launch: 1}.VMName(deployment.Name).String()
	s.OK(http.MethodPost, instances+"?sourceInstanceTemplate=global/instanceTemplates/"+deployment.Templates["us-central1"]["a3-highgpu"], fmt.Sprintf(`{"name":%q}`, name))
	s.Until(name+" runs", func() bool {
		return harness.Decode[struct{ Status string }](s.b, s.OK(http.MethodGet, instances+"/"+name, "")).Status == "RUNNING"
	})
	return "/instances/" + name
}

// deleteOf returns when Compute answered the first delete of a VM, or zero.
func (s *site) deleteOf(vm string) time.Time {
	all := s.Calls()
	i := slices.IndexFunc(all, func(call harness.Call) bool { return isDelete(call) && strings.Contains(call.URL, vm) })
	if i < 0 {
		return time.Time{}
	}
	return all[i].End
}
