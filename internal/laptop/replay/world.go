package replay

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	sweepInterval = time.Minute
	mostSteps     = 10_000
)

func clock(offset time.Duration) time.Time {
	return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(offset)
}

// world plays Compute, Storage and the agents. As on Google Cloud, Decide is called when something happens
// to one of the job's VMs, and each minute.
type world struct {
	Job
	trace  Trace
	policy job.Policy
	now    time.Duration

	record  job.Record
	lessons []placement.Lesson
	vms     map[int]*vm
	// runner is the VM that has the job, and done the work of those before it.
	runner *vm
	done   time.Duration
	result Result
}

// vm is a launch as it really is.
type vm struct {
	placement.Offer
	refused, voided, gone bool
	startedAt, goneAt     time.Duration
	preempted             bool
	sequence              int
	// report is filled in from the moment that it gets an attempt.
	report    protocol.Report
	orderedAt time.Duration
}

func (w *world) play() (Result, error) {
	for nextSweep := w.now; ; {
		if happened := w.advance(); happened || w.now == nextSweep {
			if err := w.visit(); err != nil {
				return w.result, err
			}
		}
		if w.record.State.Final() {
			break
		}
		if w.now == nextSweep {
			nextSweep += sweepInterval
		}
		next := nextSweep
		if change, found := w.trace.nextChange(w.now); found {
			next = min(next, change)
		}
		if w.runner != nil {
			next = min(next, w.finishAt())
		}
		w.now = next
	}
	if w.record.State != job.Succeeded {
		w.result.Failure = w.record.Message
	}
	w.result.FinishedAt, w.result.MetDeadline = w.now.Seconds(), w.record.State == job.Succeeded && w.now <= w.Start+w.Deadline
	return w.result, nil
}

func (w *world) hasRoom(offer placement.Offer) bool {
	return offer.Capacity != placement.Spot || w.trace.Available(offer.Zone, w.now)
}

func (w *world) finishAt() time.Duration { return w.runner.orderedAt + w.Restart + w.Work - w.done }

// advance brings the runner up to the present, and reports whether its attempt has ended.
func (w *world) advance() bool {
	v := w.runner
	if v == nil {
		return false
	}
	if worked := w.now - v.orderedAt - w.Restart; worked >= 0 {
		v.report.Phase, v.report.CommandAt, v.report.Ran = protocol.PhaseRunning, clock(w.now-worked), spec.Duration(worked)
		// Work is never lost, which is what a job that saves all the time looks like.
		saved := protocol.Snapshot{Path: fmt.Sprint(w.done + worked), WrittenAt: clock(w.now), Bytes: int64(w.CheckpointGB * 1e9)}
		v.report.Snapshots = slices.Repeat([]protocol.Snapshot{saved}, protocol.KeptSnapshots)
	}
	switch {
	case w.now >= w.finishAt():
		w.end(protocol.EndSucceeded, job.OutcomeSucceeded)
	case !w.hasRoom(v.Offer):
		v.preempted, v.gone, v.goneAt = true, true, w.now
		w.end(protocol.EndPreempted, job.OutcomePreempted)
	}
	return w.runner == nil
}

func (w *world) end(ending protocol.Ending, outcome job.Outcome) {
	v := w.runner
	v.report.Ending, v.report.WrittenAt = ending, clock(w.now)
	attempt := Attempt{v.Zone, v.Capacity, v.startedAt.Seconds(), w.now.Seconds(), outcome, (w.now - v.startedAt).Hours() * v.USDPerHour}
	if earlier := w.result.Attempts; len(earlier) > 0 && placement.RegionOf(earlier[len(earlier)-1].Zone) != v.Region() {
		attempt.CostUSD += moveUSDPerGB * w.CheckpointGB
	}
	w.result.Attempts, w.result.CostUSD = append(w.result.Attempts, attempt), w.result.CostUSD+attempt.CostUSD
	w.runner, w.done = nil, w.done+time.Duration(v.report.Ran)
}

// visit observes, decides and acts until nothing more follows.
func (w *world) visit() error {
	for range mostSteps {
		decision := job.Decide(w.record, w.observe(), clock(w.now), w.policy)
		changed := !reflect.DeepEqual(w.record, decision.Record)
		w.record = decision.Record
		w.lessons = slices.DeleteFunc(append(w.lessons, decision.Lessons...), func(l placement.Lesson) bool { return l.Until.Before(clock(w.now)) })
		for _, action := range decision.Actions {
			changed = w.take(action) || changed
		}
		if !changed {
			return nil
		}
	}
	return errors.New("the job did not settle")
}

func (w *world) observe() job.Observation {
	seen := job.Observation{News: job.News{Indexed: true}, Gate: job.GateOpen, Lessons: w.lessons, Launches: map[job.LaunchID]job.Sighting{}}
	for _, l := range w.record.Launches {
		if v := w.vms[l.Number]; v != nil && !l.Gone {
			seen.Launches[l.ID()] = v.sighting(w.now)
		}
	}
	return seen
}

func (v *vm) sighting(now time.Duration) job.Sighting {
	s := job.Sighting{Creation: job.Creation{Done: true, DoneAt: clock(v.startedAt)}, VM: job.VM{State: job.VMAbsent}, Remains: job.Absent, Agent: &job.Agent{}}
	switch {
	case v.refused:
		if s.Creation.Refusal = (job.Refusal{Kind: job.RefusedStockout, Message: "the zone is sold out"}); v.voided {
			s.Agent.Claim = job.Voided
		}
		return s
	case v.preempted:
		s.History.PreemptedAt = clock(v.goneAt)
	case !v.gone:
		s.VM = job.VM{State: job.VMRunning, StartedAt: clock(v.startedAt), Sequence: v.sequence}
	}
	s.Agent = &job.Agent{Claim: job.Claimed, Report: v.report, HeardAt: clock(now)}
	return s
}

// take reports whether the action has changed anything.
func (w *world) take(action job.Action) bool {
	l, v := w.record.Launch(action.Launch), w.vms[action.Launch]
	switch action.Kind {
	case job.ActCreate:
		v = &vm{Offer: l.Offer, startedAt: w.now, refused: !w.hasRoom(l.Offer)}
		if w.vms[l.Number] = v; v.refused {
			w.probed(v)
		} else {
			w.obey(v, l.Order)
		}
	case job.ActAssign:
		w.obey(v, l.Order)
	case job.ActVoid:
		v.voided = true
	case job.ActDeleteVM:
		if v.gone, v.goneAt = true, w.now; v.report.Attempt == 0 {
			w.probed(v)
		}
	default:
		return false
	}
	return true
}

func (w *world) probed(v *vm) {
	if w.result.Probes = append(w.result.Probes, Probe{v.Zone, v.startedAt.Seconds(), !v.refused}); !v.refused {
		w.result.CostUSD += max(w.now-v.startedAt, placement.LeastBilled).Hours() * v.USDPerHour
	}
}

// obey is the agent.
func (w *world) obey(v *vm, order protocol.Order) {
	if v.sequence = order.Sequence; order.Attempt > v.report.Attempt {
		w.runner, v.orderedAt = v, w.now
		v.report = protocol.Report{Attempt: order.Attempt, Phase: protocol.PhasePreparing}
		if len(order.Restore) > 0 {
			v.report.Restored = order.Restore[0].Path
		}
	}
	if order.Move && w.runner == v {
		w.end(protocol.EndMoved, job.OutcomeMoved)
	}
}
