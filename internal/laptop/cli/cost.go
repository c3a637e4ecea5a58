package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

type costOptions struct {
	by, labels       []string
	month, from, to  string
	csv, fromRecords bool
	limit            int
}

func (a *app) costCommand() *cobra.Command {
	var o costOptions
	cmd := &cobra.Command{
		Use:   "cost [ID]",
		Short: "Show what jobs have cost, and what the time went on",
		Long: "Show what VMs have cost, with boot, preempted and failed time apart from useful time. With an ID it shows that job's launches.\n" +
			"Storage, transfer between regions and NAT are given apart from VM time.\n" +
			"Figures are estimates, at the rate in force at each launch. Days and months are in UTC.",
		Example: `  mayfly cost                                          every job, dearest first
  mayfly cost train-1                                  each launch of one job
  mayfly cost --month last --by label:client --csv     last month's invoices
  mayfly cost --by month,gpu --label client=acme`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.cost(cmd.Context(), o, args) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.by, "by", nil, "group by these `KEYS`: job (the default), launch, label:NAME, label, month, day, gpu, region, capacity")
	flags.StringArrayVar(&o.labels, "label", nil, "only the jobs with this `NAME=VALUE`; may be repeated")
	flags.StringVar(&o.month, "month", "", "only this `MONTH`: like 2026-03, or this or last")
	flags.StringVar(&o.from, "from", "", "only from the start of this `DAY`, like 2026-03-01")
	flags.StringVar(&o.to, "to", "", "only until the end of this `DAY`")
	flags.BoolVar(&o.csv, "csv", false, "print every row as CSV")
	flags.BoolVar(&o.fromRecords, "from-records", false, "read every job's record instead of the ledger, to check it")
	flags.IntVar(&o.limit, "limit", 50, "the most rows in the table; 0 shows all")
	return cmd
}

func (a *app) cost(ctx context.Context, o costOptions, ids []string) error {
	if o.csv && a.json {
		return badInput("choose one of --csv and --json")
	}
	if o.limit < 0 {
		return badInput("--limit: give a number of rows, or 0 for all")
	}
	if len(o.by) == 0 && len(ids) > 0 {
		o.by = []string{string(ledger.ByLaunch)}
	}
	query, err := o.query(time.Now())
	if err != nil {
		return err
	}
	matches, err := labelMatcher(o.labels)
	if err != nil {
		return err
	}
	// A bill that lacks a job is worse than none, so nothing is printed unless all was read.
	entries, histories, err := a.readCosts(ctx, o, ids, query.From)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e ledger.Entry) bool { return !matches(e.Labels) })
	histories = slices.DeleteFunc(histories, func(h []retention.Size) bool {
		return !matches(h[0].Labels) || (len(ids) > 0 && h[0].ID != ids[0])
	})
	query.Now, query.Holdings = time.Now(), client.Holdings(entries, histories)
	report := ledger.Tally(entries, query)
	if a.isLocal() {
		a.say("The local cloud bills nothing. These are Google Cloud's prices.")
	}
	switch {
	case a.json:
		return a.printJSON(report)
	case o.csv:
		a.say("%s", caveat(report))
		return a.printCostCSV(report)
	default:
		return a.printCostTable(report, o.limit)
	}
}

// readCosts reads the ledgers of costs and of sizes side by side.
func (a *app) readCosts(ctx context.Context, o costOptions, ids []string, since time.Time) (entries []ledger.Entry, histories [][]retention.Size, err error) {
	c, err := a.connectForCosts(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		switch {
		case len(ids) > 0:
			entries, err = c.SpendOf(ctx, ids[0])
		case o.fromRecords:
			entries, err = c.SpendFromRecords(ctx)
		default:
			entries, err = c.Spend(ctx, since)
		}
		return err
	})
	if !o.fromRecords {
		reads.Go(func() (err error) {
			histories, err = c.Stored().Histories(ctx)
			return err
		})
	}
	err = reads.Wait()
	return entries, histories, err
}

func (a *app) connectForCosts(ctx context.Context, ids []string) (*client.Client, error) {
	if len(ids) == 0 {
		return a.connect(ctx)
	}
	if task, isTask := spec.ParseTask(ids[0]); isTask {
		return nil, badInput("%s shares its array's VMs; \"%s\" shows those, and \"%s\" the task's share", ids[0], a.command("cost %s", task.Array), a.command("status %s", ids[0]))
	}
	return a.connectFor(ctx, ids[0])
}

func (o costOptions) query(now time.Time) (q ledger.Query, err error) {
	for _, word := range o.by {
		dimension, err := ledger.ParseDimension(word)
		if err != nil {
			return q, badInput("--by: %v", err)
		}
		q.By = append(q.By, dimension)
	}
	if len(q.By) == 0 {
		q.By = []ledger.Dimension{ledger.ByJob}
	}
	if o.month != "" {
		if o.from != "" || o.to != "" {
			return q, badInput("--month cannot be combined with --from or --to")
		}
		q.From, err = parseMonth(o.month, now)
		q.To = q.From.AddDate(0, 1, 0)
		return q, err
	}
	if q.From, err = parseDay("--from", o.from); err != nil || o.to == "" {
		return q, err
	}
	last, err := parseDay("--to", o.to)
	if q.To = last.AddDate(0, 0, 1); err == nil && last.Before(q.From) {
		err = badInput("--to %s is before --from %s", o.to, o.from)
	}
	return q, err
}

func parseMonth(text string, now time.Time) (time.Time, error) {
	if ago := slices.Index([]string{"this", "last"}, strings.ToLower(text)); ago >= 0 {
		year, month, _ := now.UTC().Date()
		return time.Date(year, month-time.Month(ago), 1, 0, 0, 0, 0, time.UTC), nil
	}
	month, err := time.Parse("2006-1", text)
	if err != nil {
		return month, badInput("--month: %q is not a month; write it like %s, or this or last", text, now.UTC().Format("2006-01"))
	}
	return month, nil
}

func parseDay(flag, text string) (time.Time, error) {
	day, err := time.Parse("2006-1-2", text)
	if err != nil && text != "" {
		return day, badInput("%s: %q is not a day; write the year, the month and the day, like 2026-03-01", flag, text)
	}
	return day, nil
}
