package verify

import (
	"cmp"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/probe"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Evidence is all that was seen. A zero value always means that something was not seen, so that no check can pass on it.
type Evidence struct {
	BeganAt    time.Time
	Local      bool
	Deployment protocol.Deployment
	Market     placement.Market
	// Runs holds each job by its name.
	Runs    map[string]Run
	Storage Storage

	Keeping Reading[store.Keeping]
	Prices  Reading[placement.Prices]
	// SweptAt is zero if no sweep has ever finished.
	SweptAt Reading[time.Time]
	Logs    Reading[Logs]
	// MetricLabels holds those of each series that Monitoring has of the GPU job's use.
	MetricLabels Reading[[]map[string]string]
	// Left names what could not be removed.
	Left Reading[[]string]
}

// Reading is a value, or why there is none.
type Reading[T any] struct {
	Value   T
	Read    bool
	Trouble string
}

func readingOf[T any](value T, err error) Reading[T] {
	return Reading[T]{Value: value, Read: err == nil, Trouble: messageOf(err)}
}

// Run is what became of one job.
type Run struct {
	// Skipped says why the job was not meant to run, and Trouble why it was not followed to its end.
	Skipped, Trouble string
	// Record is nil unless the job was accepted.
	Record *job.Record
	// Refused is why the job was last seen without a VM. Its record forgets that once it has ended.
	Refused job.Refusal
	// Facts are what its script has printed. A later attempt's replace an earlier one's.
	Facts map[string]string
	// LastLine is the last of its other output, which may say why a fact is missing.
	LastLine string

	// VM and Activity were read while it ran.
	VM       Reading[probe.VM]
	Activity *protocol.Activity
	// Disturbed is the number of the attempt whose VM was preempted or deleted. History is that VM's.
	Disturbed int
	History   Reading[job.History]
	// Deletes are the answers to two requests with one ID: the name of an operation, or a refusal.
	Deletes []string
	// Usage is that of its last attempt.
	Usage *protocol.Usage
}

// Storage is how the data bucket took some writes.
type Storage struct {
	// Throttled is how many of the parallel writes were answered 429.
	Throttled Reading[int]
	// PartsLeft is how many sources were still there after a compose that was to delete them.
	PartsLeft Reading[int]
}

// Logs is what Logging has about the jobs' VMs.
type Logs struct {
	// Entries are those that the sink's filter takes, and that the function watch can read.
	Entries []LogEntry
	// SinkError is Logging's word on a failure to deliver.
	SinkError string
}

// LogEntry is an audit entry.
type LogEntry struct {
	// Job is the key of the job whose VM it names.
	Job    protocol.Key
	Method string
	Failed bool
}

// ending says how far the job got.
func (r Run) ending() string {
	if r.Record == nil {
		return cmp.Or(r.Trouble, "the job was not run")
	}
	said := fmt.Sprintf("%s is %s", r.Record.ID, r.Record.State)
	if r.Record.Message != "" {
		said += ": " + r.Record.Message
	}
	if lost := r.attemptThat(job.OutcomeLost); lost != nil && lost.Number != r.Disturbed {
		said += "; it lost a VM: " + lost.Message
	}
	if r.Refused.Message != "" && r.Refused.Message != r.Record.Message {
		said += "; it was refused a VM: " + r.Refused.Message
	}
	if r.Trouble != "" {
		said += "; " + r.Trouble
	}
	return said
}

func (r Run) attemptThat(outcome job.Outcome) *job.Attempt {
	for i, attempt := range r.Record.Attempts {
		if attempt.Outcome == outcome {
			return &r.Record.Attempts[i]
		}
	}
	return nil
}

// attempt finds one by its number, with its launch.
func (r Run) attempt(number int) (*job.Attempt, *job.Launch) {
	if r.Record == nil || number < 1 || number > len(r.Record.Attempts) {
		return nil, nil
	}
	attempt := &r.Record.Attempts[number-1]
	return attempt, r.Record.Launch(attempt.Launch)
}

func (r Run) lastAttempt() (*job.Attempt, *job.Launch) {
	if r.Record == nil {
		return nil, nil
	}
	return r.attempt(len(r.Record.Attempts))
}

// worked reports whether the job's script got to its end. Those on GPUs then wait to be cancelled.
func (r Run) worked() bool {
	return r.Record != nil && (r.Record.State == job.Succeeded || r.Facts["finished"] != "")
}
