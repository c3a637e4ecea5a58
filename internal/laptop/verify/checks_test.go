package verify

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
)

func findingsOf(e Evidence) map[string]Finding {
	findings := map[string]Finding{}
	for _, finding := range Judge(e) {
		findings[finding.Check] = finding
	}
	return findings
}

func checkNames() (names []string) {
	for _, c := range checks {
		names = append(names, c.name)
	}
	return names
}

// untruth changes sound evidence to what would be seen if an assumption were false.
type untruth func(*Evidence)

func inRun(name string, change func(*Run)) untruth {
	return func(e *Evidence) {
		run := e.Runs[name]
		change(&run)
		e.Runs[name] = run
	}
}

func withFact(name, fact, value string) untruth {
	return func(e *Evidence) { e.Runs[name].Facts[fact] = value }
}

// lostItsVM is a job whose only attempt never got to its command.
func lostItsVM(name, why string) untruth {
	return inRun(name, func(r *Run) {
		*r = ran(name, job.Cancelled, nil, job.OutcomeLost)
		r.Record.Attempts[0].Message, r.Record.Attempts[0].Report.CommandAt, r.Trouble = why, time.Time{}, errLostVM.Error()
	})
}

// refusedAtOnce is a job whose request Compute found invalid.
func refusedAtOnce(name, why string) untruth {
	return inRun(name, func(r *Run) {
		*r = ran(name, job.Failed, nil)
		r.Record.Reason, r.Record.Message = job.ReasonInfrastructure, why
		r.Refused = refusalOf(r.Record, job.Refusal{})
	})
}

func withoutEntry(i int) untruth {
	return func(e *Evidence) { e.Logs.Value.Entries = slices.Delete(e.Logs.Value.Entries, i, i+1) }
}

// untruths holds, for each check, the ways in which its assumption can be false, by what the finding must then say.
var untruths = map[string]map[string]untruth{
	"first-job": {
		"did not accept": inRun(firstJob, func(r *Run) { *r = Run{Trouble: "it was given up after 30m"} }),
		"actAs":          refusedAtOnce(firstJob, "Required 'iam.serviceAccounts.actAs' permission"),
		"Docker":         lostItsVM(firstJob, "Docker did not start"),
		"not in its log": inRun(firstJob, func(r *Run) { r.Facts = nil }),
	},
	"sweep":     {"no sweep": func(e *Evidence) { e.SweptAt.Value = at(-60) }},
	"boot-time": {"11m0s": inRun(firstJob, func(r *Run) { r.Record.Attempts[0].Report.CommandAt = at(11) })},
	"orders": {
		"run again":  inRun(hangJob, func(r *Run) { r.Record.Attempts = r.Record.Attempts[:1] }),
		"the cancel": inRun(hangJob, func(r *Run) { r.Record.Attempts[1].Report.Sigterm.At = time.Time{} }),
	},
	"missing-secret": {
		"could read": inRun(secretJob, func(r *Run) { *r = ran(secretJob, job.Succeeded, nil, job.OutcomeSucceeded) }),
		"lost a VM":  lostItsVM(secretJob, "read the secret: 403"),
	},

	"spot-prices": {"a3-highgpu-1g": func(e *Evidence) { delete(e.Prices.Value.Spot, "a3-highgpu-1g/us-central1") }},
	"run-limit": {
		"names no time": inRun(hangJob, func(r *Run) { r.VM.Value.EndsAt = time.Time{} }),
		"deleted 25m":   inRun(hangJob, func(r *Run) { r.VM.Value.EndsAt = at(25.5) }),
	},
	"billing-times": {
		"when the VM started": inRun(firstJob, func(r *Run) { r.Record.Launches[0].StartGuessed = true }),
		"in doubt":            inRun(firstJob, func(r *Run) { r.Record.Launches[0].Metered.Doubt = spec.Duration(time.Minute) }),
	},
	"soft-delete": {
		"bills for another": func(e *Evidence) { e.Keeping.Value.SoftDelete = 7 * 24 * time.Hour },
		"versions":          func(e *Evidence) { e.Keeping.Value.Versions = true },
	},

	"vm-options": {
		"ANY_RESERVATION":         inRun(hangJob, func(r *Run) { r.VM.Value.Reservations = "ANY_RESERVATION" }),
		"host errors is 0s":       inRun(hangJob, func(r *Run) { r.VM.Value.HostErrorTimeout = 0 }),
		"hostErrorTimeoutSeconds": refusedAtOnce(hangJob, "Invalid value for hostErrorTimeoutSeconds"),
	},
	"disk-size": {
		"has 100 GB": inRun(hangJob, func(r *Run) { r.VM.Value.BootDiskGB = 100 }),
		"diskSizeGb": refusedAtOnce(hangJob, "Invalid value for diskSizeGb"),
	},
	"notice": {
		"refused":      inRun(preemptJob, func(r *Run) { r.Record.Launches[0].Notice = 0 }),
		"did not tell": inRun(preemptJob, func(r *Run) { r.Record.Attempts[0].Report.Noticed = false }),
		"was lost":     withFact(preemptJob, "resumed-from", "first"),
	},
	"preemption-date": {
		"none of":    inRun(preemptJob, func(r *Run) { r.History.Value.PreemptedAt = time.Time{} }),
		"1m0s after": inRun(preemptJob, func(r *Run) { r.History.Value.PreemptedAt = at(5) }),
	},
	"vm-image": {
		"does not name": inRun(preemptJob, func(r *Run) { r.Record.Attempts[0].Report.VMImage = "" }),
		"newest image":  inRun(preemptJob, func(r *Run) { r.Record.Launches[1].VMImage = "" }),
		"malformed": inRun(preemptJob, func(r *Run) {
			r.Record.Attempts, r.Refused.Kind, r.Record.Message = r.Record.Attempts[:1], job.RefusedSetup, "The URL is malformed"
		}),
	},
	"maintenance-key": {"404": withFact(firstJob, "maintenance-event", "curl: (22) The requested URL returned error: 404")},
	"request-id":      {"operation-2": inRun(shutdownJob, func(r *Run) { r.Deletes[1] = "operation-2" })},
	"refusal": {
		"Too much":  refusedAtOnce(refusalJob, "Too much disk"),
		"no quota":  inRun(refusalJob, func(r *Run) { r.Record.State, r.Record.Reason = job.Cancelled, "" }),
		"made a VM": inRun(refusalJob, func(r *Run) { *r = ran(refusalJob, job.Succeeded, nil, job.OutcomeSucceeded) }),
	},
	"audit-log": {
		"insert": withoutEntry(0), "delete": withoutEntry(1), "preemption": withoutEntry(2),
		"topic_permission_denied": func(e *Evidence) { e.Logs.Value.SinkError = "Logging reports topic_permission_denied" },
	},
	"refusal-log": {"no entry": withoutEntry(3)},

	"compose":         {"kept 2": func(e *Evidence) { e.Storage.PartsLeft.Value = 2 }},
	"parallel-writes": {"429 to 9": func(e *Evidence) { e.Storage.Throttled.Value = 9 }},
	"upload-speed": {
		"at 200 MB/s": inRun(uploadJob, func(r *Run) { r.Record.Attempts[0].Report.Snapshots[1].SavedAt = at(2).Add(20 * time.Second) }),
	},

	"file-system": {"only 96 GB": withFact(hangJob, "disk-gb", "96")},
	"shm":         {"has 4 GB": withFact(hangJob, "shm-gb", "4")},
	"shutdown":    {"was lost": withFact(shutdownJob, "resumed-from", "first")},
	"idle": {
		"could not read": inRun(hangJob, func(r *Run) { r.Activity.Unread = true }),
		"not found idle": inRun(hangJob, func(r *Run) { r.Activity.Idle = spec.Duration(5 * time.Second) }),
	},
	"mount": {
		"gcsfuse":      lostItsVM(downloadJob, "gcsfuse could not mount"),
		"No such file": withFact(downloadJob, "mounted", "cat: mounted/*/note: No such file or directory"),
		"could write":  withFact(downloadJob, "writable", "yes"),
	},
	"container": {
		"did not start":     lostItsVM(containerJob, "the container did not start"),
		"Permission denied": withFact(containerJob, "mounted", "cat: Permission denied"),
	},

	"gpu-boot": {
		"CUDA":     lostItsVM(gpuJob, "CUDA does not start"),
		"diskType": refusedAtOnce(gpuJob, "Invalid value for diskType"),
		"notice":   inRun(gpuJob, func(r *Run) { r.Record.Launches[0].Notice = 0 }),
	},
	"local-ssd":    {"/dev/root": withFact(gpuJob, "disk-device", "/dev/root")},
	"ssd-recovery": {"for an hour": inRun(gpuJob, func(r *Run) { r.VM.Value.SkipsSSDRecovery = false })},
	"gpu-figures": {
		"within 20s": inRun(gpuJob, func(r *Run) { r.Usage.Problem = "nvidia-smi did not answer within 20s" }),
		"only 1 of":  inRun(gpuJob, func(r *Run) { r.Usage.GPUs[0].Readings = 1 }),
	},
	"gpu-idle": {
		"showed 1 %": inRun(gpuJob, func(r *Run) { r.Usage.GPUs[0].Points[1].BusyPercent = new(1.0) }),
		"0.1 GB":     inRun(gpuJob, func(r *Run) { r.Usage.GPUs[0].Points[1].MemoryGB = new(0.1) }),
	},
	"gpu-pause": {"failed after": withFact(gpuJob, "after-pause", "failed")},
	"gpu-xid": {
		"no Xid":    inRun(gpuJob, func(r *Run) { r.Usage.Xids = nil }),
		"which GPU": inRun(gpuJob, func(r *Run) { r.Usage.Xids[0].GPU = nil }),
	},
	"gpu-metrics": {
		"no figure":       func(e *Evidence) { e.MetricLabels.Value = nil },
		"deployment=main": func(e *Evidence) { delete(e.MetricLabels.Value[0], "deployment") },
	},
	"gpu-container": {
		"device driver": lostItsVM(gpuContainerJob, "could not select device driver"),
		"lists 0":       withFact(gpuContainerJob, "gpus", "0"),
	},
	"mig": {
		"needs a reset": lostItsVM(migJob, "MIG mode needs a reset of the GPU"),
		"no memory":     inRun(migJob, func(r *Run) { r.Usage.GPUs[0].TotalMemoryGB = nil }),
		"lists 7":       withFact(migJob, "slices", "7"),
	},

	"clean-up": {"still bills": func(e *Evidence) { e.Left.Value = []string{"the vm mf-main-x still bills"} }},
}

func TestEachCheckFailsWhenItsAssumptionIsFalse(t *testing.T) {
	assert.ElementsMatch(t, checkNames(), slices.Collect(maps.Keys(untruths)))
	for _, name := range checkNames() {
		t.Run(name, func(t *testing.T) {
			finding := findingsOf(sound())[name]
			require.Equal(t, Passed, finding.Result, finding.Detail)
			require.NotEmpty(t, untruths[name])
			for said, makeFalse := range untruths[name] {
				e := sound()
				makeFalse(&e)
				finding := findingsOf(e)[name]
				assert.Equal(t, Failed, finding.Result, "%s: %s", said, finding.Detail)
				assert.Contains(t, finding.Detail, said)
				assert.False(t, newReport("id", e).OK)
			}
		})
	}
}

func TestWhatWasNotSeenNeitherPassesNorFails(t *testing.T) {
	for name, run := range map[string]func(string) Run{
		"never run": func(string) Run { return Run{} },
		"interrupted": func(name string) Run {
			return Run{Record: ran(name, job.Cancelled, nil).Record, Trouble: interruptedMessage}
		},
		"sold out": func(name string) Run {
			run := ran(name, job.Cancelled, nil)
			run.Refused, run.Trouble = job.Refusal{Kind: job.RefusedStockout}, "it was given up after 30m"
			return run
		},
	} {
		e := Evidence{Deployment: sound().Deployment, Market: sound().Market, Runs: map[string]Run{}}
		for _, jobName := range jobNames {
			e.Runs[jobName] = run(jobName)
		}
		for _, finding := range Judge(e) {
			assert.Equal(t, NotObserved, finding.Result, "%s: %s: %s", name, finding.Check, finding.Detail)
			assert.NotEmpty(t, finding.Detail, "%s: %s", name, finding.Check)
		}
		assert.False(t, newReport("id", e).OK, name)
	}
}

func TestTheLocalCloudPassesNothingThatNeedsAVMOfItsOwn(t *testing.T) {
	e := sound()
	e.Local = true
	findings := findingsOf(e)
	for _, name := range []string{"file-system", "shm", "shutdown", "mount", "upload-speed", "gpu-idle"} {
		assert.Equal(t, Skipped, findings[name].Result, name)
	}
	assert.Contains(t, newReport("id", e).Markdown("v1"), "says nothing of Google Cloud")
}

// The local cloud runs only a part of each script, so a fact that was renamed on one side could else go unnoticed.
func TestTheScriptsPrintEachFactThatIsJudged(t *testing.T) {
	var all string
	names, err := fs.Glob(scripts, "scripts/*")
	require.NoError(t, err)
	for _, name := range names {
		all += script(strings.TrimPrefix(name, "scripts/"))
	}
	for _, run := range sound().Runs {
		for fact := range run.Facts {
			assert.Contains(t, all, "fact "+fact+" ")
		}
	}
}

func TestFactsAreWholeLines(t *testing.T) {
	facts, other := factsIn("fact a 1\ncuInit returned 100\nfact a 2 and 3\nfact empty \nfact cut 1")
	assert.Equal(t, map[string]string{"a": "2 and 3", "empty": ""}, facts)
	assert.Equal(t, "cuInit returned 100", other)
}

func TestThePageOfAssumptionsNamesEachCheck(t *testing.T) {
	page, err := os.ReadFile("../../../docs/unverified.md")
	require.NoError(t, err)
	onlyChecks := regexp.MustCompile("^`[a-z-]+`(, `[a-z-]+`)*$")
	named := map[string]bool{}
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, "| ") || strings.HasPrefix(line, "| Assumption | Check |") {
			continue
		}
		cell := strings.Split(line, " | ")[1]
		if strings.HasPrefix(cell, "None") {
			continue
		}
		require.Regexp(t, onlyChecks, cell, "a row names its checks, or says that none can settle it: %s", line)
		for name := range strings.SplitSeq(cell, ", ") {
			named[strings.Trim(name, "`")] = true
		}
	}
	assert.ElementsMatch(t, checkNames(), slices.Collect(maps.Keys(named)))
}
