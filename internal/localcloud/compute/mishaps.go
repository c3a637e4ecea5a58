package compute

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"
)

// Mishap is a way in which Compute takes a VM away.
type Mishap string

// The mishaps.
const (
	Preemption  Mishap = "preemption"
	Maintenance Mishap = "maintenance"
	HostError   Mishap = "host-error"
)

// Mishaps lists them all.
var Mishaps = []Mishap{Preemption, Maintenance, HostError}

const (
	// maintenanceWarning is what a VM with GPUs gets before it is stopped.
	maintenanceWarning = time.Hour
	// ssdRecovery is how long Compute tries to save local SSDs after a host error, unless the VM says otherwise.
	ssdRecovery = time.Hour
)

// ErrNoVM means that no VM matched which the mishap could befall.
var ErrNoVM = errors.New("no VM to take away")

// TakeAway lets a mishap befall one of the VMs that match, and returns its name. A notice of nil is the one that Compute
// would give, and one of zero is none.
func (s *Service) TakeAway(match func(*pb.Instance) bool, mishap Mishap, notice *time.Duration) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var candidates []*vm
	for _, v := range s.vms {
		exposed := v.GetStatus() == running
		if mishap == Preemption {
			exposed = isSpot(v.GetScheduling()) && (exposed || v.GetStatus() == provisioning)
		}
		if exposed && match(v.Instance) {
			candidates = append(candidates, v)
		}
	}
	if len(candidates) == 0 {
		return "", ErrNoVM
	}
	// Best is the oldest that has not been preempted already.
	v := slices.MinFunc(candidates, func(a, b *vm) int {
		return cmp.Compare(fmt.Sprint(a.preempted, a.GetCreationTimestamp()), fmt.Sprint(b.preempted, b.GetCreationTimestamp()))
	})
	switch mishap {
	case Preemption:
		s.preempt(v, notice)
	case Maintenance:
		s.maintain(v, notice)
	case HostError:
		s.failHost(v)
	}
	return v.GetName(), nil
}

func (s *Service) simulateMaintenance(v *vm, r *http.Request) (any, error) {
	if !s.isRunning(v) {
		return nil, notReady(v)
	}
	s.maintain(v, nil)
	return s.instantly(r, "simulateMaintenanceEvent", v), nil
}

func (s *Service) maintain(v *vm, notice *time.Duration) {
	switch {
	case isSpot(v.GetScheduling()):
		s.preempt(v, notice)
	case v.GetScheduling().GetOnHostMaintenance() != "TERMINATE":
		s.systemEvent(v, eventMigrated)
	case notice != nil && *notice == 0:
		s.end(v, eventMaintenance, softOffTime)
	default:
		v.maintenanceDue = true
		s.saveVM(v)
		s.later(func() { s.pause(*cmp.Or(notice, new(maintenanceWarning)), v.down) }, func() {
			if s.isRunning(v) {
				s.end(v, eventMaintenance, softOffTime)
			}
		})
	}
}

// failHost crashes the guest. A VM with local SSDs is then under repair for as long as it allows.
func (s *Service) failHost(v *vm) {
	repair := ssdRecovery
	if allowed := v.GetScheduling().GetLocalSsdRecoveryTimeout(); allowed != nil {
		repair = durationOf(allowed)
	}
	if v.machine().LocalSSDGB == 0 || repair == 0 {
		s.end(v, eventHostError, 0)
		return
	}
	guest := v.guest
	v.Status, v.guest = new(repairing), nil
	s.saveVM(v)
	s.systemEvent(v, eventHostError)
	s.later(func() {
		if guest != nil {
			guest.Cut()
		}
		s.pause(repair, nil)
	}, func() { s.stop(v, 0) })
}

func (s *Service) preempt(v *vm, notice *time.Duration) {
	if v.GetStatus() == provisioning {
		v.preempted = true
		return
	}
	if !v.preempted {
		s.systemEvent(v, eventPreempted)
	}
	if notice != nil && *notice == 0 {
		s.stop(v, 0)
		return
	}
	v.preempted = true
	s.saveVM(v)
	wait := *cmp.Or(notice, new(durationOf(v.GetScheduling().GetPreemptionNoticeDuration())))
	s.later(func() { s.pause(wait, v.down) }, func() {
		if s.isRunning(v) {
			s.stop(v, softOffTime)
		}
	})
}
