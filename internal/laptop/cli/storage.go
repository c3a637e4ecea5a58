package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
)

type storageOptions struct {
	by     string
	labels []string
	limit  int
}

func (a *app) storageCommand() *cobra.Command {
	var o storageOptions
	cmd := &cobra.Command{
		Use:   "storage",
		Short: "Show what jobs have stored, and what that costs a month",
		Long: "Show the bytes of each job's code, logs, snapshots and artifacts, and an estimate of their cost at the list price.\n" +
			"Code that several jobs have is divided among them.",
		Example: `  mayfly storage                       every job, largest first
  mayfly storage --by label:client     what each client's data costs
  mayfly storage --by kind --label client=acme`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.storage(cmd.Context(), o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.by, "by", "job", "group by this `KEY`: job, label:NAME, label, kind")
	flags.StringArrayVar(&o.labels, "label", nil, "only the jobs with this `NAME=VALUE`; may be repeated")
	flags.IntVar(&o.limit, "limit", 50, "the most rows in the table; 0 shows all")
	return cmd
}

func (a *app) storage(ctx context.Context, o storageOptions) error {
	if o.limit < 0 {
		return badInput("--limit: give a number of rows, or 0 for all")
	}
	by, err := retention.ParseGrouping(o.by)
	if err != nil {
		return badInput("--by: %v", err)
	}
	matches, err := labelMatcher(o.labels)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	sizes, err := c.Sizes(ctx)
	if err != nil {
		return err
	}
	report := retention.Tally(slices.DeleteFunc(sizes, func(s retention.Size) bool { return !matches(s.Labels) }), by)
	if a.isLocal() {
		a.say("The local cloud bills nothing. These are Google Cloud's prices.")
	}
	if a.json {
		return a.printJSON(report)
	}
	return a.printStorage(report, o.limit)
}

func (a *app) printStorage(report retention.Report, limit int) error {
	if len(report.Rows) == 0 {
		a.say("These jobs have nothing stored.")
		return nil
	}
	line := func(name string, kinds []string, sum retention.Sum) []string {
		if report.By == retention.ByKind {
			kinds = nil
		}
		return slices.Concat([]string{name}, kinds, []string{size(sum.Bytes), monthly(sum.USDPerMonth)})
	}
	rows := [][]string{{strings.ToUpper(strings.TrimPrefix(string(report.By), "label:"))}}
	if report.By != retention.ByKind {
		rows[0] = append(rows[0], kindHeadings()...)
	}
	rows[0] = append(rows[0], "TOTAL", "A MONTH")
	shown := report.Rows[:min(cmp.Or(limit, len(report.Rows)), len(report.Rows))]
	for _, row := range shown {
		rows = append(rows, line(cmp.Or(row.Group, "-"), kindCells(row.Kinds), row.Sum))
	}
	if err := a.printTable(append(rows, line("Total", kindCells(report.Total.Kinds), report.Total))); err != nil {
		return err
	}
	if hidden := len(report.Rows) - len(shown); hidden > 0 {
		a.say("The total includes %s not shown; --limit 0 shows all.", show.Counted(hidden, "row"))
	}
	a.say("At $%.3f a GiB a month. \"%s\" deletes a finished job's data.", report.USDPerGiBMonth, a.command("rm ID"))
	return nil
}

func monthly(usd float64) string {
	if usd < 0.005 {
		return "<$0.01"
	}
	return show.Dollars(usd)
}

func kindHeadings() (headings []string) {
	for _, kind := range protocol.DataKinds {
		headings = append(headings, strings.ToUpper(string(kind)))
	}
	return headings
}

func kindCells(bytes retention.Bytes) (cells []string) {
	for _, kind := range protocol.DataKinds {
		cells = append(cells, size(*bytes.Of(kind)))
	}
	return cells
}

func dayAndTime(t time.Time) string { return t.Local().Format("Mon 2 Jan 2006 15:04 MST") }

// dataText says what has become of a job's data, or will.
func dataText(data *job.DataStatus) string {
	var said string
	switch {
	case data == nil:
		return ""
	case data.RemovedAt != nil:
		said = "removed on " + dayAndTime(*data.RemovedAt)
	case data.TrimmedAt != nil:
		said = "its earlier snapshots were removed on " + dayAndTime(*data.TrimmedAt)
	default:
		return "kept until " + dayAndTime(*data.RemoveAt)
	}
	var kept []string
	for _, k := range data.Kept {
		kept = append(kept, fmt.Sprintf("%s for %s", k.Kind, k.For))
	}
	if slices.Sort(kept); len(kept) > 0 {
		said += "; kept: " + strings.Join(slices.Compact(kept), ", ")
	}
	return said
}

// checkStored refuses to pass a job whose data was removed for one that stored nothing.
func checkStored(status job.Status, kind protocol.DataKind) error {
	if status.Data == nil || status.Data.RemovedAt == nil || slices.ContainsFunc(status.Data.Kept, func(k job.Kept) bool { return k.Kind == kind }) {
		return nil
	}
	return badInput("the %s of job %s were removed on %s", kind, status.ID, dayAndTime(*status.Data.RemovedAt))
}
