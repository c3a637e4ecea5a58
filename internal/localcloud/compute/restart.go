package compute

import (
	pb "cloud.google.com/go/compute/apiv1/computepb"
)

// Stopping the local cloud is, to its guests, a host going down: Spot VMs are preempted without
// notice, and the others suffer a host error. Their jobs go on from their checkpoints afterwards.

// Resume takes up each VM's life where an earlier process left it. hadGuest tells which ran something.
func (s *Service) Resume(hadGuest func(*pb.Instance) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	byID := map[uint64]*vm{}
	for _, v := range s.vms {
		byID[v.GetId()] = v
	}
	deleting := map[*vm]bool{}
	for _, op := range s.operations {
		// An operation and its VM are saved one after the other, and the process may have been killed between.
		switch v, kind := byID[op.GetTargetId()], op.GetOperationType(); {
		case op.GetStatus() == pb.Operation_DONE:
			s.forgetLater(op)
		case kind == "insert" && v != nil && (v.GetStatus() == provisioning || v.GetStatus() == pending):
		case kind == "insert" && v == nil:
			s.finish(op, internalFailure())
		case kind == "delete" && v != nil:
			deleting[v] = true
		default:
			s.finish(op, nil)
		}
	}
	for _, disk := range s.disks {
		if users := disk.GetUsers(); len(users) > 0 && s.vms[users[0]] == nil {
			s.removeDisk(disk)
		}
	}
	for _, v := range s.vms {
		switch status := v.GetStatus(); {
		case status == provisioning || status == pending:
			s.resumeCreating(v)
		case status == stopping || status == repairing || deleting[v]:
			s.stop(v, 0)
		case status == running:
			if hadGuest(v.Instance) {
				s.loseHost(v)
			} else {
				s.armRunLimit(v)
			}
		}
	}
}

func (s *Service) resumeCreating(v *vm) {
	switch ops := s.operationsOn(v); {
	case len(ops) == 0:
		s.remove(v) // The process died before it had accepted the request.
	case v.GetStatus() == pending:
		s.startQueuing(v, ops[0])
	default:
		s.startCreating(v, ops[0])
	}
}

func (s *Service) loseHost(v *vm) {
	if isSpot(v.GetScheduling()) {
		s.end(v, eventPreempted, 0)
	} else {
		s.end(v, eventHostError, 0)
	}
}

// Close cuts every guest's power. Call it once the service's context has ended.
func (s *Service) Close() {
	s.mu.Lock()
	for _, v := range s.vms {
		if v.guest == nil {
			continue
		}
		if s.isRunning(v) {
			s.loseHost(v)
		}
		s.tasks.Go(v.guest.Cut)
	}
	s.mu.Unlock()
	s.tasks.Wait()
}
