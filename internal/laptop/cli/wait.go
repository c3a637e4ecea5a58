package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

const exitStatusHelp = `Exit status: 0 the job succeeded, 1 it failed, 2 bad input or rejected,
3 cloud or configuration trouble, 4 cancelled, 5 the wait timed out.`

const (
	// arrivalGrace is how long an unknown ID is waited for, as it may have just been published.
	arrivalGrace = 10 * time.Second
	// outageGrace is how long reads may fail before a wait gives up.
	outageGrace = 2 * time.Minute
	lastLines   = 10
	// mostPrintedTasks bounds an array whose output run prints. With more, the printing would outlast the array.
	mostPrintedTasks = 1000
	// countsInterval lies between two lines that count an array's tasks.
	countsInterval = 5 * time.Second
)

func (a *app) waitCommand() *cobra.Command {
	var timeout durationFlag
	cmd := &cobra.Command{
		Use:     "wait ID",
		Short:   "Wait until a job is over and its VMs are gone",
		Long:    "Wait until a job is over and Compute confirms that its VMs are gone.\n\n" + exitStatusHelp,
		Example: "  mayfly wait train-1 --timeout 5h",
		Args:    takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			c, err := a.connectFor(ctx, args[0])
			if err != nil {
				return err
			}
			if limit := timeout.value; limit != nil && *limit > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Duration(*limit))
				defer cancel()
			}
			return a.await(ctx, c, args[0], nil)
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "give up after this long, leaving the job running")
	return cmd
}

// await follows a job to its end, with its output if there is a printer, and returns the verdict.
func (a *app) await(ctx context.Context, c *client.Client, id string, output *logPrinter) error {
	defer a.outliveClosedPipes()()
	teller, began := narrator{app: a}, time.Now()
	status, err := follow(ctx, c, id, func(status job.Status) (done, active bool, err error) {
		if output != nil && (status.Tasks == nil || status.Tasks.Count <= mostPrintedTasks) {
			active, err = output.more(ctx, status)
		}
		active = teller.tell(status) || active
		// A corrected job may have just been published under a rejected one's ID.
		stale := status.State == job.Rejected && status.SubmittedAt.Before(began) && time.Since(began) < answerLimit
		return status.State.Final() && status.Released && !stale, active, err
	})
	switch {
	case err == nil || status.State == job.Rejected:
		a.summarise(ctx, c, status, output == nil || !isTerminal(output.out))
		err = verdict(status)
	case errors.Is(err, client.ErrNoJob):
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = exitError{exitWaitTimeout, "the wait timed out. " + a.goesOn(id)}
	case ctx.Err() != nil:
		return a.detached(id)
	case errors.Is(err, syscall.EPIPE):
		return a.pipeClosed(status)
	default:
		return fmt.Errorf("%w\n%s", err, a.goesOn(id))
	}
	if a.json && status.ID != "" {
		err = errors.Join(err, a.printJSON(status))
	}
	return err
}

// follow shows look a job's status again and again until look is done, and returns the last status.
// It looks more often while things are active.
func follow(ctx context.Context, c *client.Client, id string, look func(job.Status) (done, active bool, err error)) (job.Status, error) {
	var last job.Status
	var lastErr error
	for lastSuccess, lastChange := time.Now(), time.Now(); ; {
		status, err := c.Status(ctx, id)
		var done, active bool
		if err == nil {
			last = status
			done, active, err = look(status)
		}
		if active {
			lastChange = time.Now()
		}
		switch {
		case err == nil && done:
			return last, nil
		case err == nil:
			lastSuccess = time.Now()
		case ctx.Err() != nil:
			return last, errors.Join(lastErr, ctx.Err())
		case errors.Is(err, client.ErrNoJob) && time.Since(lastSuccess) > arrivalGrace,
			errors.Is(err, store.ErrDenied), errors.Is(err, store.ErrUnreadable), errors.Is(err, errOutput), time.Since(lastSuccess) > outageGrace:
			return last, err
		}
		if lastErr = err; client.Pause(ctx, lastChange) != nil {
			return last, cmp.Or(lastErr, ctx.Err())
		}
	}
}

func (a *app) goesOn(id string) string {
	return fmt.Sprintf("Job %s continues, and bills while it runs.\n  Reattach: %s\n  Wait:     %s\n  Cancel:   %s",
		id, a.command("logs -f %s", id), a.command("wait %s", id), a.command("cancel %s", id))
}

func (a *app) detached(id string) error {
	return exitError{exitInterrupted, "detached. " + a.goesOn(id)}
}

// narrator says what is new in each status.
type narrator struct {
	*app
	said map[string]bool
	last string
	// counts is what was last said of an array's tasks, at countedAt.
	counts    string
	countedAt time.Time
}

func (n *narrator) tell(status job.Status) (anything bool) {
	once := func(format string, args ...any) {
		if line := fmt.Sprintf(format, args...); !n.said[line] {
			n.said[line], anything = true, true
			n.say("%s", line)
		}
	}
	if n.said == nil {
		n.said = map[string]bool{}
	}
	for i, attempt := range status.Attempts {
		for _, warning := range attempt.Warnings {
			once("Warning from attempt %d: %s", attempt.Number, warning)
		}
		// The last attempt of a finished job is the summary's to tell.
		if attempt.Outcome != nil && (i < len(status.Attempts)-1 || !status.State.Final()) {
			once("Attempt %d %s: %s", attempt.Number, *attempt.Outcome, attempt.Message)
		}
		if attempt.Fallback != nil {
			once("Fallback after attempt %d: %s", attempt.Number, attempt.Fallback.Message)
		}
	}
	if t := status.Tasks; t != nil && status.State == job.Running && t.Summary != n.counts && time.Since(n.countedAt) > countsInterval {
		n.counts, n.countedAt = t.Summary, time.Now()
		n.say("%s", t.Summary)
	}
	line := fmt.Sprintf("[%s] %s", status.State, status.Message)
	if status.State.Final() && status.Task == nil {
		line = strings.TrimSuffix(line, ".") + "; waiting until its VM is gone"
	}
	if line != n.last && !status.Released {
		n.last, anything = line, true
		n.say("%s", line)
	}
	return anything
}

// summarise gives the ending: the verdict, the cause of a failure, the cost, and what to do next.
func (a *app) summarise(ctx context.Context, c *client.Client, status job.Status, withLastLines bool) {
	switch status.State {
	case job.Rejected:
		a.say("Job %s was rejected:\n%s", status.ID, status.Message)
		return
	case job.Failed:
		a.say("\nJob %s failed (%s): %s", status.ID, text(status.Reason, ""), status.Message)
		if status.ExitCode != nil {
			a.say("Exit code: %d", *status.ExitCode)
		}
		if lines := lastOutput(ctx, c, status); withLastLines && lines != "" {
			a.say("%s", lines)
		}
	case job.Cancelled:
		a.say("\nJob %s was cancelled.", status.ID)
	default:
		if status.Tasks != nil {
			a.say("\nJob %s succeeded: %s.", status.ID, status.Tasks.Summary)
		} else {
			a.say("\nJob %s succeeded after %s.", status.ID, show.Counted(len(status.Attempts), "attempt"))
		}
	}
	if deadline, _ := deadlineText(status); deadline != "" && status.State == job.Succeeded {
		a.say("Deadline: %s.", deadline)
	}
	if a.isLocal() {
		a.say("Cost: nothing here; on Google Cloud, %s.", costText(status))
	} else {
		a.say("Cost: %s, for its VMs.", costText(status))
	}
	if !isTask(status) {
		a.say("Compute confirms that its VMs and disks are gone.")
	}
	if status.Artifacts != nil {
		a.say("Artifacts: %s", a.command("download %s ./%[1]s", status.ID))
	}
}

// lastOutput is a courtesy, so a log that cannot be read is passed over.
func lastOutput(ctx context.Context, c *client.Client, status job.Status) string {
	id, attempt, node, whose := status.ID, len(status.Attempts), 0, ""
	if t := status.Tasks; t != nil && len(t.FailedTasks) > 0 {
		id = spec.TaskID{Array: id, Index: t.FailedTasks[0]}.String()
		whose = " of " + id
	} else if attempt > 0 && status.Attempts[attempt-1].Node != nil {
		node = *status.Attempts[attempt-1].Node
		whose = fmt.Sprint(" of node ", node)
	}
	chunks, _ := c.NodeLog(id, attempt, node).Glimpse(ctx, lastLines)
	var output, shown strings.Builder
	for _, chunk := range chunks {
		output.Write(chunk.Data)
	}
	for line := range strings.Lines(output.String()) {
		// A progress bar redraws its line; only its last state is of use.
		line = strings.TrimRight(line, "\r\n")
		fmt.Fprintf(&shown, "\n  | %.300s", line[strings.LastIndexByte(line, '\r')+1:])
	}
	if shown.Len() == 0 {
		return ""
	}
	return "Last lines" + whose + ":" + shown.String()
}

// durationFlag reads a duration as job files do. Its value is nil until it is given.
type durationFlag struct{ value *spec.Duration }

func (d *durationFlag) Type() string   { return "DURATION" }
func (d *durationFlag) String() string { return text(d.value, "") }

func (d *durationFlag) Set(given string) error {
	d.value = new(spec.Duration)
	if err := d.value.UnmarshalText([]byte(given)); err != nil || *d.value >= 0 {
		return err
	}
	return errors.New("it cannot be negative")
}
