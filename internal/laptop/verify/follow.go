package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

const (
	// publishLimit bounds a publish, which an interruption does not cut short: it must be known whether the job exists.
	publishLimit = time.Minute
	// acceptLimit allows for the submit function's cold start, and for a push that is repeated.
	acceptLimit = 5 * time.Minute
)

var (
	errEnded  = errors.New("the job has ended")
	errLostVM = errors.New("it was given up, as another VM would be lost in the same way")
)

// follower takes one job from its submission to its end.
type follower struct {
	*Verification
	step
	run Run
	log *client.Log
	// printed is the job's output so far, and said is what the user last heard of the job.
	printed strings.Builder
	said    string
}

// take runs a step, and files what came of it.
func (v *Verification) take(ctx context.Context, s step) {
	f := &follower{Verification: v, step: s, log: v.client.Log(s.job.ID, 0)}
	v.mu.Lock()
	before := v.evidence.Runs[s.after]
	v.mu.Unlock()
	switch {
	case s.skipped != "":
		f.run.Skipped = s.skipped
	case ctx.Err() != nil:
		f.run.Trouble = messageOf(ctx.Err())
	case s.after != "" && !before.worked():
		f.run.Trouble = fmt.Sprintf("its job was not run, as the job %q did not work", s.after)
	default:
		f.run.Trouble = messageOf(f.follow(ctx))
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.evidence.Runs[s.name] = f.run
}

func (f *follower) follow(interrupted context.Context) error {
	ctx, cancel := context.WithTimeoutCause(interrupted, f.options.Patience,
		fmt.Errorf("it was given up after %s; --wait allows more", spec.Duration(f.options.Patience)))
	defer cancel()
	err := f.submit(ctx)
	if err == nil && f.steer != nil {
		err = f.steer(f, ctx)
	}
	if err == nil || errors.Is(err, errEnded) {
		err = f.await(ctx, func(r *job.Record) bool { return r.Released })
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if interrupted.Err() != nil {
		return interrupted.Err()
	}
	if err != nil {
		f.report.Say("%s: %s", f.name, messageOf(err))
		// At once, so that the next job has its quota. The clean-up repeats it, and reports a failure.
		_ = f.cancel(interrupted)
	}
	return errors.Join(err, f.readOutcome(interrupted))
}

func (f *follower) submit(ctx context.Context) error {
	publishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishLimit)
	defer cancel()
	ticket, err := f.client.Submit(publishing, f.job)
	if err != nil {
		return err
	}
	accepted, err := f.client.AwaitVerdict(ctx, ticket, acceptLimit)
	if err == nil && !accepted {
		err = fmt.Errorf("there was no answer in %s", spec.Duration(acceptLimit))
	}
	if _, rejected := errors.AsType[spec.Problems](err); !rejected {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.submitted = append(f.submitted, f.job.ID)
	}
	return err
}

func (f *follower) cancel(ctx context.Context) error {
	return f.client.CancelEach(ctx, []job.Status{{ID: f.job.ID}})
}

// await reads the job's record until it meets a condition. A read that fails is tried again.
func (f *follower) await(ctx context.Context, holds func(*job.Record) bool) error {
	for began := time.Now(); ; {
		if record, err := f.google.records().Job(ctx, protocol.KeyOf(f.job.ID)); err == nil {
			f.run.Record, f.run.Refused = record, refusalOf(record, f.run.Refused)
			f.narrate()
			last, _ := f.run.lastAttempt()
			switch {
			case holds(record):
				return nil
			case record.Released:
				return errEnded
			case last != nil && last.Outcome == job.OutcomeLost && last.Number != f.run.Disturbed:
				return errLostVM
			}
		}
		if err := client.Pause(ctx, began); err != nil {
			return err
		}
	}
}

// refusalOf tells why a job has no VM. Of a job that has ended only its reason tells that, or else the look before.
func refusalOf(record *job.Record, before job.Refusal) job.Refusal {
	switch {
	case !record.State.Final():
		return record.Search.Last
	case record.Reason == job.ReasonQuota:
		return job.Refusal{Kind: job.RefusedQuota, Message: record.Message}
	case record.Reason == job.ReasonNoCapacity:
		return job.Refusal{Kind: job.RefusedStockout, Message: record.Message}
	case record.Reason == job.ReasonInfrastructure:
		return job.Refusal{Kind: job.RefusedSetup, Message: record.Message}
	default:
		return before
	}
}

// narrate says when the job's state changes, and why it has to wait.
func (f *follower) narrate() {
	record := f.run.Record
	said := string(record.State)
	switch refusal := record.Search.Last; {
	case record.State.Final():
		said = "over" // Several jobs are meant to fail, or to be cancelled.
	case record.State != job.Running && refusal.Kind != "":
		said = "refused a VM: " + refusal.Message
	case record.State != job.Running:
		said = "waiting for its VM"
	}
	if said != f.said {
		f.said = said
		f.report.Say("%s: %s", f.name, said)
	}
}

// readOutcome gathers what can be read once the job is over.
func (f *follower) readOutcome(ctx context.Context) error {
	if f.run.Record == nil {
		return nil
	}
	if _, launch := f.run.attempt(f.run.Disturbed); launch != nil {
		history, _, err := f.google.provider.Aftermath(ctx, f.vmOf(launch), job.VMStopped)
		f.run.History = readingOf(history, err)
	}
	return errors.Join(f.readFacts(ctx), f.readUsage(ctx))
}

func (f *follower) readFacts(ctx context.Context) error {
	for chunk, err := range f.log.More(ctx) {
		if err != nil {
			return err
		}
		f.printed.Write(chunk.Data)
	}
	f.run.Facts, f.run.LastLine = factsIn(f.printed.String())
	return nil
}

// factsIn passes over a line that is still being written.
func factsIn(output string) (facts map[string]string, lastOther string) {
	facts = map[string]string{}
	for line := range strings.Lines(output) {
		fact, isFact := strings.CutPrefix(strings.TrimSpace(line), "fact ")
		if !isFact {
			lastOther = fmt.Sprintf("%.200s", fact)
		} else if strings.HasSuffix(line, "\n") {
			name, value, _ := strings.Cut(fact, " ")
			facts[name] = value
		}
	}
	return facts, lastOther
}

func (f *follower) readUsage(ctx context.Context) error {
	usage, err := f.client.Usage(ctx, f.job.ID)
	if len(usage.Runs) > 0 {
		f.run.Usage = &usage.Runs[len(usage.Runs)-1]
	}
	return err
}
