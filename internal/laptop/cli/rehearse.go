package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
	"mayfly.dev/mayfly/internal/laptop/rehearsal/stage"
	"mayfly.dev/mayfly/internal/localcloud"
)

// tidyLimit bounds the wait for an interrupted rehearsal's job to stop.
const tidyLimit = time.Minute

func (a *app) rehearseCommand() *cobra.Command {
	var o jobOptions
	var notice durationFlag
	var finish bool
	timeout := durationFlag{value: new(spec.Duration(10 * time.Minute))}
	cmd := &cobra.Command{
		Use:   "rehearse [FILE] [-- ARGV]",
		Short: "Preempt your own job on the local cloud, and say how it coped",
		Long: `Run a job on the local cloud, preempt it after its first checkpoint, and stop it at the first one after that.
Then report whether it saved, whether it really resumed, how it took SIGTERM, which files it lost, and what to change.

With --finish the job runs to its end, and then again undisturbed, and the artifacts are compared.
If they differ it runs undisturbed once more, to see whether they differ by themselves.

The job runs on this machine, as you. Its output goes to stderr. The exit status is 0 whatever
is found; a script can read "ready" from --json.`,
		Example: "  mayfly rehearse job.yaml --env MAX_STEPS=200\n  mayfly rehearse job.yaml --finish --json | jq -e '.ready == \"yes\"'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if *timeout.value == 0 {
				return badInput("--timeout must be more than 0s")
			}
			a.local = true
			d, err := a.prepare(cmd.Context(), o)
			if err != nil {
				return err
			}
			// Its own ID stays free, only Spot can be preempted, and a failure is a finding.
			d.job.ID, d.job.Capacity, d.job.Retries = newID("rehearsal"), nil, 0
			d.job.Deadline, d.job.MaxPrice = 0, 0 // They could move the job, or rule Spot out.
			if d.job.After = nil; d.job.Tasks() > 0 {
				a.say("Rehearsing the array's first task, as a job by itself.")
				d.job = d.job.Task(d.job.ID, 0)
			}
			return a.withLocalCloud(cmd.Context(), func(cloud localcloud.Client, c *client.Client) error {
				s := stage.Stage{Cloud: cloud, Client: c, Notice: notice.value, Patience: time.Duration(*timeout.value), Finish: finish}
				return a.rehearse(cmd.Context(), s, d)
			})
		},
	}
	o.bindDraft(cmd)
	cmd.Flags().Var(&timeout, "timeout", "how long each attempt's command may run without a checkpoint before the rehearsal moves on")
	cmd.Flags().Var(&notice, "notice", "the warning that the VM gets; 0s is a power cut (default the VM's own, 2m)")
	cmd.Flags().BoolVar(&finish, "finish", false, "run to the end, and compare the artifacts with an undisturbed run's")
	return cmd
}

// rehearse lends the stage the command line's ways to submit and follow a job.
func (a *app) rehearse(ctx context.Context, s stage.Stage, d draft) error {
	s.Say = a.say
	s.Submit = func(ctx context.Context, j spec.Job) error {
		d.job = j // So it is the one to tidy, too.
		return a.submit(ctx, s.Client, d, true)
	}
	s.Follow = func(ctx context.Context, id string, look func(job.Status) error) (job.Status, error) {
		teller, output := narrator{app: a}, logPrinter{app: a, client: s.Client, out: a.stderr}
		return follow(ctx, s.Client, id, func(status job.Status) (done, active bool, err error) {
			if err = look(status); err == nil {
				_, err = output.more(ctx, status)
			}
			teller.tell(status)
			return status.Released, true, err
		})
	}
	evidence, err := s.Rehearse(ctx, d.job)
	if err == nil {
		return a.printRehearsal(rehearsal.Judge(evidence))
	}
	if statusOf(err) != exitBadInput {
		a.tidyRehearsal(context.WithoutCancel(ctx), s.Client, d.job.ID)
	}
	if ctx.Err() != nil {
		return exitError{exitInterrupted, "interrupted; the rehearsal's job is cancelled"}
	}
	return err
}

// tidyRehearsal stops the job that was submitted last, which would else go on whenever the local cloud is up.
func (a *app) tidyRehearsal(ctx context.Context, c *client.Client, id string) {
	ctx, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	_, err := c.Cancel(ctx, id, answerLimit)
	if err == nil {
		_, err = follow(ctx, c, id, func(status job.Status) (done, active bool, err error) { return status.Released, true, nil })
	}
	if err != nil && !errors.Is(err, client.ErrNoJob) {
		a.say("Job %s may still be running (%v); \"%s\" stops it.", id, err, a.command("cancel %s", id))
	}
}
