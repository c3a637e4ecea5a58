package agent

import (
	"strings"
	"sync"
	"sync/atomic"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// wireFactor allows for the packets' headers and acknowledgements, which a network card counts and a connection does not.
const wireFactor = 1.05

// trafficMeter tells what a VM moves to and from Storage, and takes the rest of its traffic for the internet's. It leaves
// out the times in which that rest is known to be mostly something else. A nil one measures nothing.
type trafficMeter struct {
	counters Counters
	storage  *atomic.Int64
	// blindToRun means that run talks to other nodes, or reads mounts.
	blindToRun bool

	mu sync.Mutex
	// from and to are the other traffic when the counting began and ended. Each is nil until then.
	from, to *int64
}

func (a *agent) startTrafficMeter() *trafficMeter {
	if a.Counters == nil || a.StorageBytes == nil {
		return nil
	}
	job := a.assignment.Job
	m := &trafficMeter{counters: a.Counters, storage: a.StorageBytes, blindToRun: job.Nodes > 1 || len(job.Mounts) > 0}
	if !pullsFromGoogle(job) {
		m.enter(protocol.PhasePreparing)
	}
	return m
}

// pullsFromGoogle reports whether the job's image bypasses the NAT.
func pullsFromGoogle(job spec.Job) bool {
	registry, _, _ := strings.Cut(qualified(job.Image), "/")
	return strings.HasSuffix(registry, ".pkg.dev") || strings.HasSuffix("."+registry, ".gcr.io")
}

// enter is told each phase that a command of the VM begins.
func (m *trafficMeter) enter(phase protocol.Phase) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.from == nil {
		m.from = m.other()
	}
	if m.to == nil && m.blindToRun && phase == protocol.PhaseRunning {
		m.to = m.other()
	}
}

// other is nil if the network card cannot be read.
func (m *trafficMeter) other() *int64 {
	all, known := m.counters.NetworkBytes()
	if !known {
		return nil
	}
	return new(all - int64(wireFactor*float64(m.storage.Load())))
}

func (m *trafficMeter) read() (traffic protocol.Traffic) {
	if m == nil {
		return traffic
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	to := m.to
	if to == nil {
		to = m.other()
	}
	if m.from != nil && to != nil {
		traffic.InternetBytes = max(*to-*m.from, 0)
	}
	traffic.StorageBytes = m.storage.Load()
	return traffic
}
