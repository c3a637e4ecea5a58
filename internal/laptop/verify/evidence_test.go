package verify

import (
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/probe"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var began = time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)

const testImage = "projects/acme-gpu/global/images/mayfly-1"

func at(minutes float64) time.Time { return began.Add(time.Duration(minutes * float64(time.Minute))) }

func seen[T any](value T) Reading[T] { return Reading[T]{Value: value, Read: true} }

// ran makes a job that had a VM for each of its outcomes.
func ran(name string, state job.State, facts map[string]string, outcomes ...job.Outcome) Run {
	record := &job.Record{Base: job.Base{ID: name, State: state, Released: true}}
	for i, outcome := range outcomes {
		start := float64(5 * i)
		record.Launches = append(record.Launches, job.Launch{
			Number: i + 1, Offer: placement.Offer{Machine: "e2-standard-2", USDPerHour: 0.06}, RunLimit: spec.Duration(20 * time.Minute),
			Notice: spec.Duration(2 * time.Minute), RequestedAt: at(start), StartedAt: at(start + 0.5), StoppedAt: at(start + 4),
			Metered: job.Metered{From: at(start + 0.5), For: spec.Duration(3 * time.Minute)}, VMImage: testImage,
		})
		record.Attempts = append(record.Attempts, job.Attempt{Number: i + 1, Launch: i + 1, Outcome: outcome, Report: protocol.Report{
			CommandAt: at(start + 1.5), Start: protocol.Start{BootedAt: at(start + 1)}, VMImage: testImage,
		}})
	}
	return Run{Record: record, Facts: facts}
}

// sound is what a verification with an H100 finds on a Google Cloud that is as Mayfly assumes.
func sound() Evidence {
	e := Evidence{
		BeganAt: began, Market: placement.NewMarket("us-central1"),
		Deployment: protocol.Deployment{Name: "main", Project: "acme-gpu", Regions: []string{"us-central1"}},
		Runs:       map[string]Run{}, Storage: Storage{Throttled: seen(0), PartsLeft: seen(0)},
		Keeping: seen(store.Keeping{}), SweptAt: seen(at(20)), Left: seen[[]string](nil),
		Prices: seen(placement.Prices{AsOf: at(-60), DueAt: at(600), Spot: map[string]float64{}}),
		Logs: seen(Logs{Entries: []LogEntry{
			{Job: protocol.KeyOf(firstJob), Method: "v1.compute.instances.insert"},
			{Job: protocol.KeyOf(firstJob), Method: "v1.compute.instances.delete"},
			{Job: protocol.KeyOf(preemptJob), Method: "compute.instances.preempted"},
			{Job: protocol.KeyOf(refusalJob), Method: "v1.compute.instances.insert", Failed: true},
		}}),
		MetricLabels: seen([]map[string]string{{"deployment": "main", "job_id": gpuJob}}),
	}
	for _, machine := range e.Market.Catalog.Machines {
		e.Prices.Value.Spot[placement.PriceKey(machine.Type, "us-central1")] = machine.Regions["us-central1"].Spot
	}
	addCalmRuns(e.Runs)
	addTroubledRuns(e.Runs)
	addGPURuns(e.Runs)
	return e
}

func addCalmRuns(runs map[string]Run) {
	runs[firstJob] = ran(firstJob, job.Succeeded, map[string]string{"maintenance-event": "NONE"}, job.OutcomeSucceeded)

	hang := ran(hangJob, job.Cancelled, map[string]string{"disk-gb": "115", "shm-gb": "3"}, job.OutcomeFailed, job.OutcomeCancelled)
	hang.Record.Launches, hang.Record.Attempts[1].Launch = hang.Record.Launches[:1], 1
	hang.Record.Attempts[1].Report.Sigterm.At = at(3)
	hang.VM = seen(probe.VM{
		BootDiskGB: 120, Reservations: "NO_RESERVATION", HostErrorTimeout: 90 * time.Second, StartedAt: at(0.5), EndsAt: at(20.5),
	})
	hang.Activity = &protocol.Activity{Idle: spec.Duration(35 * time.Second)}
	runs[hangJob] = hang

	checkpoint := protocol.Snapshot{Bytes: 4e9, WrittenAt: at(2), SavedAt: at(2).Add(5 * time.Second)}
	runs[uploadJob] = ran(uploadJob, job.Succeeded, nil, job.OutcomeSucceeded)
	runs[uploadJob].Record.Attempts[0].Report.Snapshots = []protocol.Snapshot{{Bytes: 4e9, WrittenAt: at(2), SavedAt: at(3)}, checkpoint}

	for _, name := range []string{downloadJob, containerJob} {
		runs[name] = ran(name, job.Succeeded, map[string]string{"mounted": "from the first job", "writable": "no"}, job.OutcomeSucceeded)
	}
	restored := &runs[downloadJob].Record.Attempts[0].Report
	restored.RestoredFrom, restored.Start.Restore = checkpoint, spec.Duration(16*time.Second)
	runs[containerJob].Record.Job.Image = DefaultImage
}

func addTroubledRuns(runs map[string]Run) {
	preempt := ran(preemptJob, job.Succeeded, map[string]string{"resumed-from": "last"}, job.OutcomePreempted, job.OutcomeSucceeded)
	preempt.Disturbed, preempt.History = 1, seen(job.History{PreemptedAt: at(2)})
	preempt.Record.Attempts[0].Report.Noticed, preempt.Record.Attempts[0].Report.Sigterm = true, protocol.Sigterm{At: at(2), Seconds: 75}
	runs[preemptJob] = preempt

	shutdown := ran(shutdownJob, job.Succeeded, map[string]string{"resumed-from": "last"}, job.OutcomeLost, job.OutcomeSucceeded)
	shutdown.Disturbed, shutdown.VM, shutdown.Deletes = 1, seen(probe.VM{BootDiskGB: 100}), []string{"operation-1", "operation-1"}
	runs[shutdownJob] = shutdown

	secret := ran(secretJob, job.Failed, nil, job.OutcomeFailed)
	secret.Record.Reason, secret.Record.Message = job.ReasonDependency, "the secret "+absentSecret+" cannot be read"
	runs[secretJob] = secret

	refused := ran(refusalJob, job.Failed, nil)
	refused.Record.Reason, refused.Record.Message = job.ReasonQuota, "QUOTA_EXCEEDED: Quota 'SSD_TOTAL_GB' exceeded.  Limit: 500.0"
	refused.Refused = refusalOf(refused.Record, job.Refusal{})
	runs[refusalJob] = refused
}

func addGPURuns(runs map[string]Run) {
	for name, facts := range map[string]map[string]string{
		gpuJob:          {"finished": "yes", "disk-device": "/dev/md0", "after-pause": "finished", "fault": "made"},
		gpuContainerJob: {"finished": "yes", "gpus": "1", "slices": "0"},
		migJob:          {"finished": "yes", "gpus": "1", "slices": "1"},
	} {
		run := ran(name, job.Cancelled, facts, job.OutcomeCancelled)
		run.Record.Launches[0].Machine, run.VM = "a3-highgpu-1g", seen(probe.VM{SkipsSSDRecovery: true})
		gpu := protocol.GPUUsage{Name: "NVIDIA H100", Readings: 4, TotalMemoryGB: new(80.0)}
		for i, busy := range []float64{0, 0, 0, 99} {
			gpu.Points = append(gpu.Points, protocol.GPUPoint{At: at(1.5 + float64(i*i)/12), BusyPercent: &busy, MemoryGB: new(busy / 100)})
		}
		run.Usage = &protocol.Usage{From: at(1.5), Samples: 4, GPUs: []protocol.GPUUsage{gpu}, Xids: []protocol.Xid{{Code: 31, GPU: new(0)}}}
		runs[name] = run
	}
	runs[migJob].Usage.GPUs[0].Slice = new(0)
}
