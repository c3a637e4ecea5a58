package verify

import (
	"cmp"
	"fmt"
	"time"
)

// Result is how a check came out.
type Result string

// The results. Only the first confirms an assumption.
const (
	Passed Result = "passed"
	Failed Result = "failed"
	// NotObserved is for a check that should have been made, and could not be.
	NotObserved Result = "not observed"
	// Skipped is for one that the options, or the local cloud, leave out.
	Skipped Result = "skipped"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

type check struct {
	name string
	// job is the one whose record the judge needs, if any.
	job string
	// ownVM marks what only a VM with its own kernel, disks and GPU can show.
	ownVM bool
	judge func(Evidence) Finding
}

const sharedMachine = "a local VM shares this machine, and cannot show it"

// checks are those that docs/unverified.md names.
var checks = []check{
	{name: "first-job", judge: firstJobWorks},
	{name: "sweep", judge: sweepRuns},
	{name: "boot-time", job: firstJob, judge: bootTime},
	{name: "orders", job: hangJob, judge: ordersArrive},
	{name: "missing-secret", job: secretJob, judge: missingSecret},

	{name: "spot-prices", judge: spotPrices},
	{name: "run-limit", job: hangJob, judge: runLimit},
	{name: "billing-times", job: firstJob, judge: billingTimes},
	{name: "soft-delete", judge: softDelete},

	{name: "vm-options", job: hangJob, judge: vmOptions},
	{name: "disk-size", job: hangJob, judge: diskSize},
	{name: "notice", job: preemptJob, judge: notice},
	{name: "preemption-date", job: preemptJob, judge: preemptionDate},
	{name: "vm-image", job: preemptJob, judge: vmImage},
	{name: "maintenance-key", job: firstJob, judge: maintenanceKey},
	{name: "request-id", job: shutdownJob, judge: requestID},
	{name: "refusal", job: refusalJob, judge: refusal},
	{name: "audit-log", job: firstJob, judge: auditLog},
	{name: "refusal-log", job: refusalJob, judge: refusalLog},

	{name: "compose", judge: compose},
	{name: "parallel-writes", judge: writesTogether},
	{name: "upload-speed", job: uploadJob, ownVM: true, judge: uploadSpeed},

	{name: "file-system", job: hangJob, ownVM: true, judge: fileSystem},
	{name: "shm", job: hangJob, ownVM: true, judge: sharedMemory},
	{name: "shutdown", job: shutdownJob, ownVM: true, judge: shutdown},
	{name: "idle", job: hangJob, judge: idle},
	{name: "mount", job: downloadJob, ownVM: true, judge: mountIn(downloadJob)},
	{name: "container", job: containerJob, judge: mountIn(containerJob)},

	{name: "gpu-boot", job: gpuJob, judge: gpuBoot},
	{name: "local-ssd", job: gpuJob, ownVM: true, judge: localSSD},
	{name: "ssd-recovery", job: gpuJob, judge: ssdRecovery},
	{name: "gpu-figures", job: gpuJob, judge: gpuFigures},
	{name: "gpu-idle", job: gpuJob, ownVM: true, judge: gpuIdle},
	{name: "gpu-pause", job: gpuJob, ownVM: true, judge: gpuPause},
	{name: "gpu-xid", job: gpuJob, ownVM: true, judge: gpuXid},
	{name: "gpu-metrics", job: gpuJob, judge: gpuMetrics},
	{name: "gpu-container", job: gpuContainerJob, ownVM: true, judge: gpuContainer},
	{name: "mig", job: migJob, judge: mig},

	{name: "clean-up", judge: nothingLeft},
}

// Judge makes every check.
func Judge(e Evidence) []Finding {
	findings := make([]Finding, len(checks))
	for i, c := range checks {
		switch run := e.Runs[c.job]; {
		case run.Skipped != "":
			findings[i] = skipped("%s", run.Skipped)
		case c.ownVM && e.Local:
			findings[i] = skipped(sharedMachine)
		case c.job != "" && run.Record == nil:
			findings[i] = run.unseen()
		default:
			findings[i] = c.judge(e)
		}
		findings[i].Check = c.name
	}
	return findings
}

func passed(format string, args ...any) Finding {
	return Finding{Result: Passed, Detail: fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) Finding {
	return Finding{Result: Failed, Detail: fmt.Sprintf(format, args...)}
}

func notObserved(format string, args ...any) Finding {
	return Finding{Result: NotObserved, Detail: fmt.Sprintf(format, args...)}
}

func skipped(format string, args ...any) Finding {
	return Finding{Result: Skipped, Detail: fmt.Sprintf(format, args...)}
}

// unseen is for a check whose job did not get far enough.
func (r Run) unseen() Finding { return notObserved("%s", r.ending()) }

func (r Reading[T]) unseen() Finding {
	return notObserved("%s", cmp.Or(r.Trouble, "the job that would have shown it did not get so far"))
}

func short(d time.Duration) time.Duration { return d.Round(10 * time.Millisecond) }
