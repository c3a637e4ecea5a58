package verify

import (
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
)

// These checks need a GPU.

func gpuBoot(e Evidence) Finding {
	run := e.Runs[gpuJob]
	took, started := startTime(run)
	if !started {
		return run.blame()
	}
	_, launch := run.lastAttempt()
	if launch.Notice == 0 {
		return failed("%s booted, but Compute refused to give it a preemption notice", launch.Machine)
	}
	return passed("%s passed its checks at boot, and started the command %s after it was asked for", launch.Machine, short(took))
}

func localSSD(e Evidence) Finding {
	run := e.Runs[gpuJob]
	device, known := run.Facts["disk-device"]
	_, launch := run.lastAttempt()
	if !known || launch == nil {
		return run.unseen()
	}
	switch machine, _ := e.Market.Catalog.Machine(launch.Machine); {
	case machine.LocalSSDGB == 0:
		return skipped("%s has no local SSD", machine.Type)
	case !strings.HasPrefix(device, "/dev/md"):
		return failed("%s has local SSDs, but the job's files are on %s", machine.Type, device)
	default:
		return passed("the job's files are on a RAID of the local SSDs")
	}
}

func ssdRecovery(e Evidence) Finding {
	run := e.Runs[gpuJob]
	_, launch := run.lastAttempt()
	if !run.VM.Read || launch == nil {
		return run.VM.unseen()
	}
	switch machine, _ := e.Market.Catalog.Machine(launch.Machine); {
	case machine.LocalSSDGB == 0:
		return skipped("%s has no local SSD", machine.Type)
	case !run.VM.Value.SkipsSSDRecovery:
		return failed("%s has no localSsdRecoveryTimeout of 0, so a host error may hold it for an hour", machine.Type)
	default:
		return passed("%s has a localSsdRecoveryTimeout of 0", machine.Type)
	}
}

// figures returns those of a job's one GPU or slice.
func (r Run) figures() (protocol.GPUUsage, bool) {
	if r.Usage == nil || len(r.Usage.GPUs) == 0 {
		return protocol.GPUUsage{}, false
	}
	return r.Usage.GPUs[0], true
}

func gpuFigures(e Evidence) Finding {
	run := e.Runs[gpuJob]
	switch gpu, sampled := run.figures(); {
	case !sampled || !run.worked():
		return run.unseen()
	case run.Usage.Problem != "":
		return failed("a sample failed: %s", run.Usage.Problem)
	case gpu.Readings < run.Usage.Samples:
		return failed("only %d of %d samples had the GPU's use and memory", gpu.Readings, run.Usage.Samples)
	case !e.Local && run.Facts["after-pause"] == "":
		return notObserved("the GPU could not be put under load; the job's log said: %s", run.LastLine)
	default:
		return passed("nvidia-smi gave the use and memory of %s in %s, and failed in none", gpu.Name, show.Counted(run.Usage.Samples, "sample"))
	}
}

func gpuIdle(e Evidence) Finding {
	run := e.Runs[gpuJob]
	gpu, sampled := run.figures()
	if !sampled {
		return run.unseen()
	}
	// A sample may take some seconds, so the last of the idle ones is left out.
	idleUntil := run.Usage.From.Add(gpuIdleTime * 3 / 4)
	points := slices.DeleteFunc(slices.Clone(gpu.Points), func(p protocol.GPUPoint) bool {
		return p.At.After(idleUntil) || p.BusyPercent == nil || p.MemoryGB == nil
	})
	if len(points) < 2 {
		return notObserved("the idle GPU was read only %d times", len(points))
	}
	for _, p := range points {
		if *p.BusyPercent != 0 || *p.MemoryGB != *points[0].MemoryGB {
			return failed("a GPU that did nothing showed %g %% and %g GB, after %g GB", *p.BusyPercent, *p.MemoryGB, *points[0].MemoryGB)
		}
	}
	return passed("a GPU that did nothing showed 0 %% and steady memory in %d samples", len(points))
}

func gpuPause(e Evidence) Finding {
	switch run := e.Runs[gpuJob]; run.Facts["after-pause"] {
	case "":
		return notObserved("the GPU was not put under load: %s", run.ending())
	case "finished":
		return passed("a process that used the GPU was stopped for 2 s, and went on")
	default:
		return failed("a process that used the GPU failed after it was stopped for 2 s")
	}
}

func gpuXid(e Evidence) Finding {
	switch run := e.Runs[gpuJob]; {
	case run.Facts["fault"] == "" || run.Usage == nil || !run.worked():
		return notObserved("the GPU was not made to report an error: %s", run.ending())
	case len(run.Usage.Xids) == 0:
		return failed("a write to a forbidden address left no Xid that the agent could read")
	case run.Usage.Xids[0].GPU == nil:
		return failed("the agent read Xid %d, but could not tell of which GPU", run.Usage.Xids[0].Code)
	default:
		return passed("a write to a forbidden address was seen as Xid %d of GPU %d", run.Usage.Xids[0].Code, *run.Usage.Xids[0].GPU)
	}
}

func gpuMetrics(e Evidence) Finding {
	switch series := e.MetricLabels; {
	case !series.Read:
		return series.unseen()
	case len(series.Value) == 0:
		return failed("Monitoring has no figure of the job's GPU")
	case series.Value[0]["deployment"] != e.Deployment.Name:
		return failed("Monitoring has the GPU's use, but not under the label deployment=%s", e.Deployment.Name)
	default:
		return passed("Monitoring has the GPU's use, with the labels deployment and job_id")
	}
}

func gpuContainer(e Evidence) Finding {
	switch run := e.Runs[gpuContainerJob]; {
	case !run.worked():
		return run.blame()
	case run.Facts["gpus"] != "1":
		return failed("nvidia-smi lists %s GPUs in the container; the job's log said: %s", run.Facts["gpus"], run.LastLine)
	default:
		return passed("a container was given the GPU")
	}
}

func mig(e Evidence) Finding {
	run := e.Runs[migJob]
	switch slice, sampled := run.figures(); {
	case !run.worked():
		return run.blame()
	case !sampled:
		return run.unseen()
	case slice.Slice == nil || slice.TotalMemoryGB == nil:
		return failed("the GPU was cut, but nvidia-smi -q -x gave no memory for the job's slice")
	case !e.Local && run.Facts["slices"] != "1":
		return failed("nvidia-smi lists %s slices in the container, not the job's one", run.Facts["slices"])
	default:
		return passed("the GPU was cut, and the job got a slice of %.1f GB", *slice.TotalMemoryGB)
	}
}
