package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status ID",
		Short:   "Show a job's state, attempts and cost",
		Example: "  mayfly status train-1\n  mayfly status train-1 --json | jq -r .state",
		Args:    takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			c, err := a.connectFor(ctx, args[0])
			if err != nil {
				return err
			}
			status, err := c.Status(ctx, args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(statusWithUsage{status, a.utilisation(ctx, c, status), a.activities(ctx, c, status)})
			case status.State == job.Rejected:
				a.print("Job %s was rejected:\n%s", status.ID, status.Message)
				return nil
			default:
				return a.printStatus(ctx, c, status)
			}
		},
	}
}

func (a *app) printStatus(ctx context.Context, c *client.Client, status job.Status) error {
	rows, activities := statusRows(status), a.activities(ctx, c, status)
	if len(activities) > 0 {
		rows = append(rows, []string{"Last output", lastOutputText(activities)})
	}
	if err := a.printTable(rows); err != nil {
		return err
	}
	rows = attemptRows(status.Attempts)
	if status.Tasks != nil {
		rows = laneRows(status.Tasks.Lanes)
	}
	if len(rows) > 1 {
		a.print("")
		if err := a.printTable(rows); err != nil {
			return err
		}
	}
	for _, attempt := range status.Attempts {
		if start := attempt.ColdStart; start != (job.ColdStart{}) {
			a.print("Start of attempt %d: create %.1fs, boot %.1fs, fetch %.1fs, restore %.1fs, setup %.1fs",
				attempt.Number, start.Create, start.Boot, start.Fetch, start.Restore, start.Setup)
		}
		for _, warning := range attempt.Warnings {
			a.print("Warning from attempt %d: %s", attempt.Number, warning)
		}
		if attempt.Fallback != nil {
			a.print("Fallback after attempt %d: %s", attempt.Number, attempt.Fallback.Message)
		}
	}
	if advice := status.KeepAdvice; advice != nil {
		a.print("%s", keepAdviceText(*advice))
	}
	if err := a.printUtilisation(a.utilisation(ctx, c, status), status); err != nil {
		return err
	}
	for _, note := range activityNotes(activities, status) {
		a.print("%s", note)
	}
	if status.State == job.Failed {
		if lines := lastOutput(ctx, c, status); lines != "" {
			a.print("\n%s", lines)
		}
	}
	return nil
}

func stateText(status job.Status) string {
	if status.Reason != nil {
		return fmt.Sprintf("%s (%s)", status.State, *status.Reason)
	}
	return string(status.State)
}

func pairs(values map[string]string) string {
	var each []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		each = append(each, key+"="+values[key])
	}
	return strings.Join(each, ", ")
}

func statusRows(status job.Status) [][]string {
	var checkpoint, resources string
	if saved := status.Checkpoint; saved != nil {
		checkpoint = fmt.Sprintf("%s, %s, saved %s", labelled(*saved), size(saved.Bytes), humanize.Time(saved.SavedAt))
		if saved.Layout != "" {
			checkpoint += "; layout: " + saved.Layout
		}
	}
	cost := costText(status)
	if status.BudgetUSD != nil {
		cost += "; the budget is " + status.BudgetUSD.String()
	}
	deadline, next := deadlineText(status)
	switch {
	case isTask(status):
		resources = "its array's"
	case status.Released:
		resources = "none: Compute confirms that its VMs and disks are gone"
	case status.State.Final():
		resources = "teardown is pending"
	}
	return slices.DeleteFunc(slices.Concat([][]string{
		{"Job", status.ID}, {"Name", status.Name}, {"Retry of", text(status.RetryOf, "")}, {"Labels", pairs(status.Labels)},
		{"State", stateText(status) + ": " + status.Message}, {"Exit code", text(status.ExitCode, "")},
		{"GPU", status.GPU},
	}, manyRows(status), [][]string{
		{"Submitted", humanize.Time(status.SubmittedAt)}, {"Cost", cost}, {"Deadline", deadline}, {"Next", next},
		{"Checkpoint", checkpoint}, {"Skipped", skippedText(status.Checkpoint)}, {"Work lost", workLost(status.Attempts)},
		{"Artifacts", text(status.Artifacts, "")}, {"Data", dataText(status.Data)}, {"Resources", resources},
	}), func(row []string) bool { return row[1] == "" })
}

func costText(status job.Status) string {
	if status.PriorCostUSD > 0 {
		return fmt.Sprintf("%s, of which %s before this retry", roughly(status.CostUSD), roughly(status.PriorCostUSD))
	}
	return roughly(status.CostUSD)
}

// skippedText names the checkpoints that a restore would not bring back.
func skippedText(saved *protocol.Snapshot) string {
	if saved == nil || saved.SkippedCount == 0 {
		return ""
	}
	names := strings.Join(saved.Skipped, ", ")
	if unnamed := saved.SkippedCount - len(saved.Skipped); unnamed > 0 {
		names += fmt.Sprintf(" and %d more", unnamed)
	}
	return names + ": superseded while saves outran the upload"
}

func keepAdviceText(advice job.KeepAdvice) string {
	return fmt.Sprintf(`Advice: each restore brings back %s of superseded checkpoints. "keep: newest" would save %.1f minutes and %s each time.`,
		size(advice.SupersededBytes), advice.Seconds/60, roughly(advice.USD))
}

func deadlineText(status job.Status) (standing, next string) {
	d := status.Deadline
	if d == nil {
		return "", ""
	}
	const layout = "Mon 2 Jan 15:04:05 MST"
	period := func(seconds float64) spec.Duration { return spec.Duration(time.Duration(seconds) * time.Second) }
	if next = text(d.Next, ""); d.NextAt != nil {
		next = "at " + d.NextAt.Local().Format(layout) + " it " + next
	} else if next != "" {
		next = "it " + next
	}
	switch standing = d.At.Local().Format(layout); {
	case status.State == job.Succeeded && d.Late:
		standing += fmt.Sprintf(", missed by %s", period(-d.Slack))
	case status.State == job.Succeeded:
		standing += fmt.Sprintf(", met with %s to spare", period(d.Slack))
	case status.State.Final():
	case d.Late:
		standing += fmt.Sprintf(", out of reach with %s of work left", period(d.WorkLeft))
	case d.Slack < 0:
		standing += fmt.Sprintf("; on time unless its VM is lost, with %s of work left from the last checkpoint", period(d.WorkLeft))
	default:
		standing += fmt.Sprintf("; slack %s, with %s of work left from the last checkpoint", period(d.Slack), period(d.WorkLeft))
	}
	return standing, next
}

// workLost says what each preemption, or loss of a VM, cost.
func workLost(attempts []job.AttemptStatus) string {
	var each []string
	for _, attempt := range attempts {
		if attempt.Lost != nil {
			each = append(each, fmt.Sprintf("%s in attempt %d", time.Duration(*attempt.Lost*float64(time.Second)).Round(time.Second), attempt.Number))
		}
	}
	return strings.Join(each, ", ")
}

func attemptRows(attempts []job.AttemptStatus) [][]string {
	rows := [][]string{{"ATTEMPT", "OUTCOME", "ZONE", "MACHINE", "CAPACITY", "TOOK", "RESTORED", "NOTE"}}
	for _, attempt := range attempts {
		end := time.Now()
		if attempt.EndedAt != nil {
			end = *attempt.EndedAt
		}
		rows = append(rows, []string{
			strconv.Itoa(attempt.Number), text(attempt.Outcome, "live"), attempt.Zone, attempt.Machine, string(attempt.Capacity),
			end.Sub(attempt.StartedAt).Round(time.Second).String(), text(attempt.Restored, "-"), attempt.Message,
		})
	}
	return rows
}

func (a *app) listCommand() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List jobs, newest first",
		Example: "  mayfly list\n  mayfly list --limit 0 --json",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.list(cmd.Context(), limit) },
	}
	cmd.Flags().UintVar(&limit, "limit", 100, "show at most `N` jobs; 0 for all")
	return cmd
}

func (a *app) list(ctx context.Context, limit uint) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	tellPause := a.pauseNotice(ctx, c)
	jobs := []job.Status{}
	var unreadable []error
	for status, err := range c.Jobs(ctx) {
		if errors.Is(err, store.ErrUnreadable) {
			unreadable = append(unreadable, err) // One such record must not hide the rest.
			continue
		}
		if err != nil {
			return err
		}
		if limit > 0 && uint(len(jobs)) == limit {
			defer a.say("There are older jobs; raise --limit to see them.")
			break
		}
		jobs = append(jobs, status)
	}
	if len(jobs)+len(unreadable) == 0 && !a.json {
		a.say("There are no jobs yet.")
	}
	err = a.printJobs(jobs)
	if tellPause(); err == nil && len(unreadable) > 0 {
		err = fmt.Errorf("the list lacks %s: %w", show.Counted(len(unreadable), "job"), unreadable[0])
	}
	return err
}

func (a *app) printJobs(jobs []job.Status) error {
	if a.json {
		return a.printJSON(jobs)
	}
	if len(jobs) == 0 {
		return nil
	}
	return a.printTable(jobRows(jobs))
}

func jobRows(jobs []job.Status) [][]string {
	rows := [][]string{{"ID", "STATE", "GPU", "ATTEMPTS", "COST", "SUBMITTED", "NAME"}}
	for _, status := range jobs {
		gpu, attempts := status.GPU, strconv.Itoa(len(status.Attempts))
		if status.Nodes > 1 {
			gpu += fmt.Sprintf(" on %d nodes", status.Nodes)
		}
		if status.Tasks != nil {
			attempts = show.Counted(status.Tasks.Count, "task")
		}
		cost := fmt.Sprintf("$%.2f", status.OwnCostUSD())
		if status.PriorCostUSD > 0 {
			cost += fmt.Sprintf(" ($%.2f in total)", status.CostUSD)
		}
		rows = append(rows, []string{
			status.ID, stateText(status), gpu, attempts, cost, humanize.Time(status.SubmittedAt), fmt.Sprintf("%.60s", status.Name),
		})
	}
	return rows
}
