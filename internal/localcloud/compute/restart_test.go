package compute

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoOperationStaysPendingAfterAKill(t *testing.T) {
	for name, c := range map[string]struct {
		kind string
		// kill leaves the VM as the dead process had saved it.
		kill      func(*Service, *vm)
		vmRemains bool
	}{
		"a delete of a stopped VM":        {"delete", func(_ *Service, v *vm) { v.Status = new(terminated) }, false},
		"a delete of a running VM":        {"delete", func(*Service, *vm) {}, false},
		"a delete whose VM is gone":       {"delete", (*Service).remove, false},
		"an insert whose VM runs":         {"insert", func(*Service, *vm) {}, true},
		"an insert that left only a disk": {"insert", func(s *Service, v *vm) { delete(s.vms, v.GetSelfLink()) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.insert(`{"name": "vm"}`)
			w.awaitVM(running)
			var op *pb.Operation
			w.mu.Lock()
			for _, v := range w.vms {
				op = w.begin(httptest.NewRequest(http.MethodPost, "/", nil), c.kind, v)
				c.kill(w.Service, v)
			}
			w.mu.Unlock()

			w.Resume(func(*pb.Instance) bool { return false })
			require.Eventually(t, func() bool {
				w.mu.Lock()
				defer w.mu.Unlock()
				return op.GetStatus() == pb.Operation_DONE
			}, time.Minute, time.Millisecond)
			w.mu.Lock()
			defer w.mu.Unlock()
			assert.Equal(t, c.vmRemains, len(w.vms) == 1)
			assert.Equal(t, c.vmRemains, len(w.disks) == 1)
		})
	}
}
