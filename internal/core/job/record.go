// Package job holds a job's record and Decide, the one function that changes it. It does no I/O.
package job

import (
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// State is where a job stands.
type State string

// The states. The last four are final and never change.
const (
	Queued       State = "queued"
	Provisioning State = "provisioning"
	Running      State = "running"
	Succeeded    State = "succeeded"
	Failed       State = "failed"
	Cancelled    State = "cancelled"
	// Rejected is never in a record: a refused job has none.
	Rejected State = "rejected"
)

// Final reports whether the state can no longer change.
func (s State) Final() bool { return s != Queued && s != Provisioning && s != Running }

// Reason is why a job failed.
type Reason string

// The job's own reasons, then the cloud's.
const (
	ReasonExit       Reason = "exit"
	ReasonTimeout    Reason = "timeout"
	ReasonBudget     Reason = "budget"
	ReasonIdle       Reason = "idle"
	ReasonDependency Reason = "dependency"

	ReasonNoCapacity     Reason = "no_capacity"
	ReasonQuota          Reason = "quota"
	ReasonPreemptions    Reason = "preemptions"
	ReasonInfrastructure Reason = "infrastructure"
)

// BlamesCloud reports whether the same job might succeed another time.
func (r Reason) BlamesCloud() bool {
	return slices.Contains([]Reason{ReasonNoCapacity, ReasonQuota, ReasonPreemptions, ReasonInfrastructure}, r)
}

// Outcome is how an attempt ended. It is empty while the attempt is live.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"
	OutcomePreempted Outcome = "preempted"
	OutcomeLost      Outcome = "lost"
	OutcomeMoved     Outcome = "moved"
	OutcomeStopped   Outcome = "stopped"
	OutcomeCancelled Outcome = "cancelled"
)

// Record is all that the controller knows of a job. It is one object, written by generation match.
type Record struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Digest  string `json:"digest"`
	// Job has its defaults filled in, so a later release cannot change them under it.
	Job         spec.Job         `json:"job"`
	SubmittedAt time.Time        `json:"submitted_at"`
	Indexed     bool             `json:"indexed,omitzero"`
	Retry       protocol.Retry   `json:"retry,omitzero"`
	Sources     protocol.Sources `json:"sources,omitzero"`
	// Lane is set for one of an array's lanes, and Task for one of its tasks or the retry of one.
	Lane *protocol.Lane     `json:"lane,omitzero"`
	Task protocol.TaskPlace `json:"task,omitzero"`
	// Varied names the variables that a task has from the matrix.
	Varied []string `json:"varied,omitempty"`

	State           State     `json:"state"`
	Reason          Reason    `json:"reason,omitzero"`
	Message         string    `json:"message"`
	CancelRequested bool      `json:"cancel_requested,omitzero"`
	FinishedAt      time.Time `json:"finished_at,omitzero"`
	// TurnedAway means that the job failed as it arrived, because data that it needs had been removed.
	TurnedAway bool `json:"turned_away,omitzero"`
	// Released means that Compute has confirmed every VM and disk gone.
	Released bool `json:"released,omitzero"`

	// LastLaunch is the highest number used. Launches that got no VM leave Launches once they are gone.
	LastLaunch int       `json:"last_launch"`
	Launches   []Launch  `json:"launches,omitempty"`
	Attempts   []Attempt `json:"attempts,omitempty"`
	Search     Search    `json:"search,omitzero"`
	// Scouting is the search for a better VM while the job runs.
	Scouting Search `json:"scouting,omitzero"`
	Pace     Pace   `json:"pace,omitzero"`
	Hold     Hold   `json:"hold,omitzero"`
	Wait     Wait   `json:"wait,omitzero"`
	Share    Share  `json:"share,omitzero"`
	Array    Array  `json:"array,omitzero"`
	Data     Data   `json:"data,omitzero"`
	// CeilingUSD is the most that the VMs of a job without a budget may cost.
	CeilingUSD float64 `json:"ceiling_usd,omitzero"`
	// Dropped are the tasks of a lane that have been cancelled.
	Dropped []int `json:"dropped,omitempty"`
	// NoNotice is set once Compute has refused a preemption notice for this job's machine.
	NoNotice bool `json:"no_notice,omitzero"`
	// Image is the job's image as its first attempt resolved it.
	Image protocol.Image `json:"image,omitzero"`
	// VMImage is the image that the job first ran on. Later VMs boot from it, so that a new driver does not arrive mid-job.
	VMImage string `json:"vm_image,omitzero"`
}

// LatestVersion implements protocol.OwnVersion.
func (Record) LatestVersion() int { return protocol.NeverIdleVersion }

// ClaimState is who holds a launch's claim.
type ClaimState string

// The claim states.
const (
	Unclaimed ClaimState = ""
	Claimed   ClaimState = "agent"
	Voided    ClaimState = "void"
)

// Launch is one request for a VM. It is what bills and what is torn down. A group has one for each node, all with one number.
type Launch struct {
	Number int `json:"number"`
	Rank   int `json:"rank,omitzero"`
	placement.Offer
	RequestedAt time.Time `json:"requested_at"`
	// ExpiresAt ends the wait for Compute to create the VM.
	ExpiresAt time.Time     `json:"expires_at"`
	RunLimit  spec.Duration `json:"run_limit"`
	Notice    spec.Duration `json:"notice,omitzero"`
	// QueueWait is how long a flex-start request waits in Compute's queue.
	QueueWait spec.Duration `json:"queue_wait,omitzero"`
	// Overrun is how long the VM may bill past its run limit.
	Overrun spec.Duration `json:"overrun,omitzero"`
	// Curtailed means that the run limit may strike before the job's timeout does.
	Curtailed bool `json:"curtailed,omitzero"`
	// ForMove marks a launch that was made while the job ran. A Scout has too short a life to take the job over,
	// and a FirstLook is a scout that does not even make it move.
	ForMove   bool `json:"for_move,omitzero"`
	Scout     bool `json:"scout,omitzero"`
	FirstLook bool `json:"first_look,omitzero"`
	// MoveTo is the key of the offer for which the job was told to leave.
	MoveTo string `json:"move_to,omitzero"`
	// VMImage replaces the template's image.
	VMImage string         `json:"vm_image,omitzero"`
	Order   protocol.Order `json:"order"`

	Operation string `json:"operation,omitzero"`
	// Inserted means that the insert is over, so that from now on an absent VM is really gone.
	Inserted bool    `json:"inserted,omitzero"`
	Refusal  Refusal `json:"refusal,omitzero"`
	// StartedAt and StoppedAt bound what is billed. A launch that never started got no VM.
	StartedAt time.Time `json:"started_at,omitzero"`
	StoppedAt time.Time `json:"stopped_at,omitzero"`
	// Billed takes their place where one entry stands for the VMs of a group that is gone, or for a task's time on a VM.
	Billed spec.Duration `json:"billed,omitzero"`
	VMs    int           `json:"vms,omitzero"`
	// Metered is set once the VM is down. StartGuessed means that Compute never told when it started.
	Metered      Metered `json:"metered,omitzero"`
	StartGuessed bool    `json:"start_guessed,omitzero"`

	Claim     ClaimState `json:"claim,omitzero"`
	ClaimedAt time.Time  `json:"claimed_at,omitzero"`
	Silence   Silence    `json:"silence,omitzero"`
	Preempted bool       `json:"preempted,omitzero"`
	// PreemptedAt is when that was first seen.
	PreemptedAt   time.Time `json:"preempted_at,omitzero"`
	StopOrderedAt time.Time `json:"stop_ordered_at,omitzero"`
	// Retired is why the VM is to be deleted; empty while it is wanted.
	Retired         string    `json:"retired,omitzero"`
	DeleteError     string    `json:"delete_error,omitzero"`
	DeleteRetriedAt time.Time `json:"delete_retried_at,omitzero"`
	// Gone means that Compute has confirmed the VM and its disk absent.
	Gone bool `json:"gone,omitzero"`
}

// Attempt is one run of the command. A retry after a failure reuses the VM, so a launch can have several.
type Attempt struct {
	Number    int       `json:"number"`
	Launch    int       `json:"launch"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Outcome   Outcome   `json:"outcome,omitzero"`
	Message   string    `json:"message,omitzero"`
	// Warning is the controller's; the agent's are in its report.
	Warning string `json:"warning,omitzero"`
	// Report is the agent's last word on the attempt.
	Report protocol.Report `json:"report,omitzero"`
	// Node is the one of a group that ended the attempt, unless all succeeded.
	Node *int `json:"node,omitzero"`
	// Parts holds each node's own, by rank, while a group's attempt is live.
	Parts []Attempt `json:"parts,omitempty"`
}

// NewRecord starts the record of an accepted job.
func NewRecord(submission protocol.Submission) Record {
	job := submission.Job.WithDefaults()
	if submission.Sources.Pending && !slices.Contains(job.After, job.ResumeFrom) {
		job.After = append(slices.Clip(job.After), job.ResumeFrom)
	}
	return Record{
		Version:     protocol.VersionFor(job),
		ID:          submission.Job.ID,
		Digest:      submission.Job.Digest(),
		Job:         job,
		SubmittedAt: submission.PublishedAt,
		Retry:       submission.Retry,
		Sources:     submission.Sources,
		Lane:        submission.Lane,
		Task:        submission.Task,
		Indexed:     submission.Lane != nil,
		Wait:        Wait{Over: submission.Retry.Continues && len(job.After) > 0},
		State:       Queued,
	}
}

// Key returns the name under which the record is filed.
func (r *Record) Key() protocol.Key { return protocol.KeyOf(r.ID) }

// Seat is the place of one VM in a job.
type Seat struct{ Launch, Rank int }

// Seat returns the launch's.
func (l *Launch) Seat() Seat { return Seat{l.Number, l.Rank} }

// Node returns the identity of a seat's VM.
func (r *Record) Node(seat Seat) protocol.Node {
	return protocol.Node{JobID: r.ID, Launch: seat.Launch, Rank: seat.Rank}
}

// At finds a launch by its seat.
func (r *Record) At(seat Seat) *Launch {
	for i := range r.Launches {
		if r.Launches[i].Seat() == seat {
			return &r.Launches[i]
		}
	}
	return nil
}

// Launch finds a launch by its number. Of a group it is the first node's.
func (r *Record) Launch(number int) *Launch { return r.At(Seat{Launch: number}) }

// Owns reports whether the record still answers for a VM and its disk.
func (r *Record) Owns(vm protocol.VMName) bool {
	l := r.At(Seat{vm.Launch, vm.Rank})
	return l != nil && !l.Gone
}

func (r *Record) lastAttempt() *Attempt {
	if len(r.Attempts) == 0 {
		return nil
	}
	return &r.Attempts[len(r.Attempts)-1]
}

// liveAttempt returns the attempt that is under way on a launch or, in a group, the node's part of it.
func (r *Record) liveAttempt(l *Launch) *Attempt {
	a := r.lastAttempt()
	if a != nil && l.Rank < len(a.Parts) {
		a = &a.Parts[l.Rank]
	}
	if a != nil && a.Outcome == "" && a.Launch == l.Number {
		return a
	}
	return nil
}

// Awaits reports whether the end of an attempt on a launch would be news.
func (r *Record) Awaits(l *Launch, attempt int) bool {
	return r.mayRun(l) && l.Order.Attempt == attempt
}

// mayRun reports whether a launch could be running the command now, or could come to.
func (r *Record) mayRun(l *Launch) bool {
	return r.liveAttempt(l) != nil || (l.Claim != Voided && l.Order.Attempt > len(r.Attempts))
}

func (r *Record) findLaunch(match func(*Launch) bool) *Launch {
	for i := range r.Launches {
		if l := &r.Launches[i]; !l.Gone && match(l) {
			return l
		}
	}
	return nil
}

// runner returns the one launch that may run the command, or a node of the one group.
func (r *Record) runner() *Launch { return r.findLaunch(r.mayRun) }

// spare returns a launch that could take the next attempt.
func (r *Record) spare() *Launch {
	return r.findLaunch(func(l *Launch) bool { return !r.mayRun(l) && l.wanted() && !l.Scout })
}

func (l *Launch) wanted() bool { return l.Retired == "" && !l.Preempted && l.Claim != Voided }

func (r *Record) count(outcome Outcome) int {
	n := 0
	for _, a := range r.Attempts {
		if a.Outcome == outcome {
			n++
		}
	}
	return n
}

func (r *Record) timeLeft() time.Duration {
	left := r.Job.Timeout
	if r.Lane != nil {
		return time.Duration(left) // It bounds each of its VMs. The tasks have timeouts of their own.
	}
	for _, a := range r.Attempts {
		left -= a.Report.Ran
	}
	return time.Duration(left)
}

func (l *Launch) gotVM() bool { return !l.StartedAt.IsZero() }

// Changing reports whether there is such a launch, and its VM is on its way in or out.
func (l *Launch) Changing() bool { return l != nil && !l.Gone && (!l.gotVM() || l.Retired != "") }

// OnlyAwaitsDelete reports whether nothing is left to do for a launch but to repeat a delete that has failed.
func (r *Record) OnlyAwaitsDelete(l *Launch) bool {
	return l.DeleteError != "" && l.Claim != Unclaimed && !r.mayRun(l)
}

// awaitsVoid reports whether the launch got no VM and has yet to be given up, and its offer ruled out.
func (l *Launch) awaitsVoid() bool { return !l.gotVM() && l.Claim != Voided }

// DeleteAt is the earliest that Compute's run limit can strike, as it counts from the VM's start.
func (l *Launch) DeleteAt() time.Time { return l.RequestedAt.Add(time.Duration(l.RunLimit)) }

// retire marks the VM for deletion. The first reason stands.
func (l *Launch) retire(why string) {
	if l.Retired == "" {
		l.Retired = why
	}
}

// IDTaken explains why a different job cannot have an ID that is in use.
func IDTaken(id string) string {
	return fmt.Sprintf("the ID %q belongs to a different job, which is untouched; choose another ID, or submit that job unchanged to attach to it", id)
}
