package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// removalLimit is how long rm waits for one job's data to go.
const removalLimit = 15 * time.Minute

type rmOptions struct {
	labels      []string
	olderThan   string
	dryRun, yes bool
}

// removal is what rm reports.
type removal struct {
	DryRun bool             `json:"dry_run"`
	Bytes  int64            `json:"bytes"`
	Jobs   []retention.Plan `json:"jobs"`
	// Live are the jobs that were chosen by a label, and left as they are not over.
	Live []string `json:"live"`
}

func (a *app) rmCommand() *cobra.Command {
	var o rmOptions
	cmd := &cobra.Command{
		Use:   "rm ID... | --label NAME=value | --older-than AGE",
		Short: "Delete the code, logs, snapshots and artifacts of finished jobs",
		Long: `Delete the code, logs, snapshots and artifacts of finished jobs, and return once the bytes are gone. It cannot be undone.

What another job refers to stays until that job is removed too. The ID stays taken, and the cost stays in the books.
A retry is a job by itself; an array goes with all its tasks.`,
		Example: "  mayfly rm train-1 train-1.r2\n  mayfly rm --label client=acme --dry-run\n  mayfly rm --older-than 90d --yes",
		Args: func(cmd *cobra.Command, args []string) error {
			switch chosen := len(o.labels) > 0 || cmd.Flags().Changed("older-than"); {
			case chosen && len(args) > 0:
				return errors.New("rm takes either IDs, or --label and --older-than")
			case !chosen && len(args) == 0:
				return errors.New("rm needs an ID, --label or --older-than")
			case cmd.Flags().Changed("older-than") && o.olderThan == "":
				return errors.New("--older-than is empty")
			default:
				return nil
			}
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.rm(cmd.Context(), o, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.labels, "label", nil, "the finished jobs that have the label `NAME=value`; given again, those that have both")
	flags.StringVar(&o.olderThan, "older-than", "", "the jobs that finished more than this `AGE` ago, such as 90d")
	flags.BoolVar(&o.dryRun, "dry-run", false, "show what would go and what would stay, and delete nothing")
	flags.BoolVar(&o.yes, "yes", false, "do not ask")
	return cmd
}

// matcher returns the test that a job is among those that the flags choose.
func (o rmOptions) matcher(now time.Time) (func(*job.Record) bool, error) {
	labelled, err := labelMatcher(o.labels)
	var age spec.Duration
	if o.olderThan != "" && (age.UnmarshalText([]byte(o.olderThan)) != nil || age <= 0) {
		err = badInput("--older-than: %q is not an age; write it like 90d or 12h", o.olderThan)
	}
	if months := spec.RefuseMonths(o.olderThan); months != nil {
		err = badInput("--older-than: %v", months)
	}
	return func(r *job.Record) bool {
		old := age == 0 || (r.State.Final() && now.Sub(r.FinishedAt) > time.Duration(age))
		return labelled(r.Job.Labels) && old
	}, err
}

func (a *app) rm(ctx context.Context, o rmOptions, ids []string) error {
	matches, err := o.matcher(time.Now())
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return !spec.ValidReference(id) }); i >= 0 {
		return badInput("%q cannot be a job's ID; \"%s\" shows the jobs", ids[i], a.command("list"))
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	result := removal{DryRun: o.dryRun, Live: []string{}}
	var records []job.Record
	if len(ids) > 0 {
		records, err = namedForRemoval(ctx, c, ids)
	} else {
		records, result.Live, err = chosenForRemoval(ctx, c, matches)
	}
	if err == nil {
		result.Jobs, err = c.Stored().Plan(ctx, records)
	}
	if err != nil {
		return err
	}
	if len(result.Live) > 0 {
		a.say("Left, as not over yet: %s.", strings.Join(result.Live, ", "))
	}
	if backlog, err := c.Stored().HasBacklog(ctx); err == nil && backlog && len(records) > 0 && (o.dryRun || !o.yes) {
		a.say("The sweep has yet to read every earlier job, so more may stay for them than is shown here.")
	}
	if !o.dryRun && len(records) > 0 {
		if err := a.confirmRemoval(ctx, o, result.Jobs); err != nil {
			return err
		}
		if err := a.remove(ctx, c, records, result.Jobs); err != nil {
			return err
		}
	}
	return a.printRemoval(result)
}

// namedForRemoval refuses all the jobs if it refuses one.
func namedForRemoval(ctx context.Context, c *client.Client, ids []string) ([]job.Record, error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	records := make([]job.Record, len(ids))
	return records, transfer.Each(ctx, ids, func(ctx context.Context, i int, id string) (err error) {
		records[i], err = c.Stored().Removable(ctx, id)
		return err
	})
}

func chosenForRemoval(ctx context.Context, c *client.Client, matches func(*job.Record) bool) (records []job.Record, live []string, err error) {
	chosen, err := c.Records(ctx, matches)
	if err == nil {
		chosen, err = c.Stored().WithData(ctx, chosen)
	}
	if err != nil {
		return nil, nil, err
	}
	refused := make([]bool, len(chosen))
	err = transfer.Each(ctx, chosen, func(ctx context.Context, i int, record job.Record) error {
		err := c.Stored().CheckOver(ctx, &record)
		if _, refused[i] = errors.AsType[spec.Problems](err); refused[i] {
			return nil
		}
		return err
	})
	live = []string{}
	for i, record := range chosen {
		if refused[i] {
			live = append(live, record.ID)
		} else {
			records = append(records, record)
		}
	}
	return records, live, err
}

func (a *app) confirmRemoval(ctx context.Context, o rmOptions, plans []retention.Plan) error {
	if o.yes {
		return nil
	}
	what := fmt.Sprintf("%s of %s", size(freed(plans)), show.Counted(len(plans), "job"))
	if !isTerminal(a.stdin) {
		return badInput("this would delete %s for good, and there is no terminal to ask at; add --yes, or --dry-run to see what would go", what)
	}
	preview := *a
	preview.stdout = a.stderr
	if err := preview.printPlans(plans); err != nil {
		return err
	}
	if !a.ask(ctx, fmt.Sprintf("Delete %s for good?", what)) {
		return badInput("stopped; nothing is removed")
	}
	return nil
}

// remove turns the plans into what has happened, as a job may have come to refer to some of the data meanwhile.
func (a *app) remove(ctx context.Context, c *client.Client, records []job.Record, plans []retention.Plan) error {
	slow := time.AfterFunc(answerLimit, func() { a.say("Waiting for the submit function to finish. The removal goes on without this command.") })
	err := c.Remove(ctx, records, removalLimit)
	if slow.Stop(); err != nil {
		return err
	}
	left, err := c.Stored().Plan(ctx, records)
	if err != nil {
		return fmt.Errorf("the jobs are removed, but what stays of them could not be read: %w", err)
	}
	for i := range plans {
		plans[i] = plans[i].Outcome(left[i])
	}
	if bytes := freed(left); bytes > 0 {
		return fmt.Errorf("%s are still there, as other jobs came or went meanwhile; run the same command again", size(bytes))
	}
	return nil
}

func freed(plans []retention.Plan) (bytes int64) {
	for _, plan := range plans {
		bytes += plan.Freed.Total()
	}
	return bytes
}

func (a *app) printRemoval(result removal) error {
	result.Bytes = freed(result.Jobs)
	if a.json {
		return a.printJSON(result)
	}
	if len(result.Jobs) == 0 {
		a.say("No finished job that still has data matches, so nothing is removed.")
		return nil
	}
	if err := a.printPlans(result.Jobs); err != nil {
		return err
	}
	verb := "Removed"
	if result.DryRun {
		verb = "This would remove"
	}
	a.say("%s %s of %s.", verb, size(result.Bytes), show.Counted(len(result.Jobs), "job"))
	if slices.ContainsFunc(result.Jobs, func(p retention.Plan) bool { return len(p.Kept) > 0 }) {
		a.say("What is kept goes once every job that refers to it is removed.")
	}
	return nil
}

func (a *app) printPlans(plans []retention.Plan) error {
	rows := [][]string{slices.Concat([]string{"JOB"}, kindHeadings(), []string{"KEPT"})}
	for _, plan := range plans {
		kept := []string{}
		for _, stay := range plan.Kept {
			kept = append(kept, fmt.Sprintf("%s of %s for %s", size(stay.Bytes), stay.Kind, stay.For))
		}
		if len(kept) == 0 {
			kept = []string{"-"}
		}
		rows = append(rows, slices.Concat([]string{plan.ID}, kindCells(plan.Freed), []string{strings.Join(kept, "; ")}))
	}
	return a.printTable(rows)
}
