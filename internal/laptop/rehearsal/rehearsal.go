// Package rehearsal judges how a job took one preemption. It does no I/O: package stage gathers the evidence.
package rehearsal

import (
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Evidence is what was seen of a job whose first attempt was to be preempted.
type Evidence struct {
	Job spec.Job
	// Status is the job's last.
	Status job.Status
	// Snapshots holds those that the first two attempts were seen to save, oldest first.
	Snapshots [2][]protocol.Snapshot
	// SavedAgain is one of NumberedCheckpoints, if attempt 2 wrote it anew before any of its own.
	// No snapshot shows that if the bytes are the same.
	SavedAgain string
	// Output is the start of what each printed.
	Output [2]string
	// Nodes holds what was seen of each node's files, by rank.
	Nodes []NodeFiles
	// Runs is nil unless the job was run to its end. It holds this run, and then those that were left undisturbed.
	Runs []Run
}

// Answer is a finding in one word.
type Answer string

// The answers.
const (
	Yes     Answer = "yes"
	No      Answer = "no"
	Unknown Answer = "unknown"

	// What a job can do on SIGTERM.
	Saves   Answer = "saves"
	Exits   Answer = "exits"
	Ignores Answer = "ignores"
)

// Finding is an answer, and what it rests on.
type Finding struct {
	Answer Answer `json:"answer"`
	Detail string `json:"detail"`
}

func found(answer Answer, format string, args ...any) Finding {
	return Finding{Answer: answer, Detail: fmt.Sprintf(format, args...)}
}

// Report is a rehearsal's outcome.
type Report struct {
	ID      string  `json:"id"`
	Ready   Answer  `json:"ready"`
	Saved   Finding `json:"saved"`
	Resumed Finding `json:"resumed"`
	Sigterm Finding `json:"sigterm"`
	// Files is whether the second attempt found what the first had written. LostFiles lists what it did not.
	Files     Finding    `json:"files"`
	LostFiles []LostFile `json:"lost_files"`
	// Result is whether the artifacts are those of an undisturbed run. Differences lists those that are not.
	Result      Finding      `json:"result"`
	Differences []Difference `json:"differences"`
	// Undisturbed holds the IDs of those runs.
	Undisturbed []string `json:"undisturbed"`
	Advice      []string `json:"advice"`

	Status job.Status `json:"status"`

	// optional is advice that comes last.
	optional []string
}

func (r *Report) suggest(format string, args ...any) {
	r.optional = append(r.optional, "Optional: "+fmt.Sprintf(format, args...))
}

func (r *Report) advise(format string, args ...any) {
	r.Advice = append(r.Advice, fmt.Sprintf(format, args...))
}

// Judge says no more than the evidence shows.
func Judge(e Evidence) Report {
	r := Report{ID: e.Status.ID, LostFiles: []LostFile{}, Differences: []Difference{}, Undisturbed: []string{}, Advice: []string{}, Status: e.Status}
	r.Saved = r.judgeSaving(e)
	if e.Preempted() {
		r.Resumed, r.Sigterm = r.judgeResuming(e), r.judgeSigterm(e)
	} else {
		r.Resumed = found(Unknown, "the job was not preempted while it ran; it %s: %s", e.Status.State, e.Status.Message)
		r.Sigterm = found(Unknown, "the job was not preempted while it ran")
		if e.Status.State == job.Succeeded {
			r.advise("The job ended too soon. Give it enough steps to run on for some seconds after its first checkpoint.")
		} else {
			r.advise("Get the job running here first. The local cloud has no GPU, and none of your buckets or secrets; --env can choose a small model.")
		}
	}
	r.Result = r.judgeResult(e)
	r.Files = r.judgeFiles(e)
	r.Ready = r.readiness(e)
	r.Advice = append(r.Advice, r.optional...)
	return r
}

func (r *Report) readiness(e Evidence) Answer {
	switch {
	case r.Saved.Answer == No || r.Resumed.Answer == No || r.Result.Answer == No:
		return No
	case r.Saved.Answer != Yes || r.Resumed.Answer != Yes:
		return Unknown
	case r.Result.Answer == Yes:
		return Yes // Whatever was lost, the result did not need it.
	case r.Files.Answer != Yes:
		return Unknown // A lost file may be the job's state, or only a log.
	case e.Runs != nil && !e.noArtifacts():
		return Unknown // A comparison was asked for, and settled nothing.
	default:
		return Yes
	}
}

// Preempted reports whether the first attempt ended as it was meant to.
func (e Evidence) Preempted() bool {
	attempts := e.Status.Attempts
	return len(attempts) > 0 && attempts[0].Outcome != nil && *attempts[0].Outcome == job.OutcomePreempted
}

func (r *Report) judgeSaving(e Evidence) Finding {
	switch saved := e.Checkpoints(1); {
	case len(saved) > 0 && saved[len(saved)-1].Unverified:
		return r.judgeUnverified(saved[len(saved)-1], e.Checkpoints(2))
	case len(saved) > 0:
		return found(Yes, "checkpoint %s became durable (layout: %s)", saved[len(saved)-1].Name(), saved[len(saved)-1].Layout)
	case !e.Preempted() && e.Status.State != job.Succeeded:
		return found(Unknown, "the job stopped before any checkpoint")
	}
	where := "$MAYFLY_CHECKPOINT_DIR, or name the script's own directory with the key checkpoint"
	if e.Job.Checkpoint != "" {
		where = e.Job.Checkpoint + ", which the key checkpoint names"
	}
	r.advise("Save checkpoints under %s. Any warning from the attempt says what was found there.", where)
	if e.Preempted() {
		r.advise("If the job does save, but later than this rehearsal waited, save more often or raise --timeout.")
		return found(No, "no checkpoint became durable before the preemption or during it")
	}
	return found(No, "the job ran to its end, and no checkpoint became durable")
}

// judgeUnverified allows for a job that has only just begun: a way of saving proves itself by being repeated.
func (r *Report) judgeUnverified(checkpoint protocol.Snapshot, later []protocol.Snapshot) Finding {
	if i := slices.IndexFunc(later, func(s protocol.Snapshot) bool { return !s.Unverified }); i >= 0 {
		return found(Yes, "checkpoint %s became durable, unverified; the later %s was verified", checkpoint.Name(), later[i].Name())
	}
	r.suggest("nothing proved that %s was finished. That is usual for a job's first checkpoints, until its way of saving has repeated. "+
		"To prove each from the first, save it in a directory of its own and create .mayfly-commit there last.", checkpoint.Path)
	return found(Yes, "checkpoint %s became durable, but unverified", checkpoint.Path)
}

func (r *Report) judgeSigterm(e Evidence) Finding {
	sigterm := e.Status.Attempts[0].Sigterm
	if sigterm == nil {
		return found(Unknown, "the VM went before its agent could tell, as it can when --notice is short")
	}
	took := time.Duration(sigterm.Seconds * float64(time.Second)).Round(100 * time.Millisecond)
	saved := e.Checkpoints(1)
	switch {
	case sigterm.Killed:
		r.advise("Exit on SIGTERM, after saving if there is time. The next attempt cannot start while the job lingers.")
		return found(Ignores, "it was still running %s after the signal, and was killed", took)
	case len(saved) > 0 && saved[len(saved)-1].WrittenAt.After(sigterm.At):
		return found(Saves, "it wrote %s after the signal, and was gone in %s", saved[len(saved)-1].Name(), took)
	case len(saved) > 0:
		r.suggest("save on SIGTERM. As it is, each preemption loses the work since the last checkpoint.")
	}
	return found(Exits, "it was gone %s after the signal, with no new checkpoint", took)
}

func (r *Report) judgeResuming(e Evidence) Finding {
	if len(e.Checkpoints(1)) == 0 {
		return found(No, "there was no checkpoint to resume from")
	}
	if len(e.Status.Attempts) < 2 || e.Status.Attempts[1].Restored == nil {
		return found(Unknown, "no second attempt got as far as restoring a checkpoint")
	}
	second := e.Status.Attempts[1]
	finding := agreed(byNames(e, *second.Restored), byOutput(e.Output[0], e.Output[1]))
	if second.Outcome != nil && *second.Outcome == job.OutcomeFailed {
		r.advise("Read attempt 2's log. It starts on a new disk, with the workdir, the inputs, and the checkpoint and output directories as they were last saved.")
		if finding.Answer == Yes {
			return found(Unknown, "%s, but then it failed: %s", finding.Detail, second.Message)
		}
		return found(No, "attempt 2 failed after %s was restored: %s", *second.Restored, second.Message)
	}
	switch finding.Answer {
	case No:
		r.advise("Restoring files does not make code resume. Load $MAYFLY_RESUME_FROM when it is not empty, or give the script's own flag in resume_args, such as [--resume, $MAYFLY_RESUME_FROM].")
	case Unknown:
		r.advise(`Read attempt 2's log yourself, or let a rehearsal tell: number checkpoints by their step, or print lines such as "step 120".`)
	}
	finding.Detail = fmt.Sprintf("%s was restored; %s", *second.Restored, finding.Detail)
	return finding
}

func agreed(a, b Finding) Finding {
	switch {
	case a.Answer == Unknown && b.Answer == Unknown:
		return found(Unknown, "neither the checkpoints' names nor the output show whether it was loaded")
	case a.Answer == Unknown:
		return b
	case b.Answer == Unknown:
		return a
	case a.Answer != b.Answer:
		return found(Unknown, "%s, but %s", a.Detail, b.Detail)
	default:
		return found(a.Answer, "%s, and %s", a.Detail, b.Detail)
	}
}
