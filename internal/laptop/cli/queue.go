package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/show"
)

// queueView is what queue reports.
type queueView struct {
	// Caps starts with the deployment's own, whose value is empty.
	Caps    []capUse  `json:"caps"`
	Waiting []waiting `json:"waiting"`
}

type capUse struct {
	Label string          `json:"label"`
	Value string          `json:"value"`
	Limit admission.Limit `json:"limit"`
	Use   admission.Use   `json:"use"`
}

type waiting struct {
	ID       string    `json:"id"`
	Priority int       `json:"priority"`
	GPUs     int       `json:"gpus"`
	Since    time.Time `json:"since"`
	Why      string    `json:"why"`
}

func (a *app) queueCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "queue",
		Short:   "Show the caps, what is used of them, and the jobs that wait",
		Long:    "Show the deployment's caps, what is used of them, and the jobs that wait, in the order in which they are served.",
		Example: "  mayfly queue\n  mayfly queue --json | jq -r '.waiting[].id'",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			caps, ledger, err := c.Queue(cmd.Context())
			switch view := viewQueue(caps, ledger, time.Now()); {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(view)
			case !caps.Any():
				a.say("The deployment has no caps, so no job queues. An operator sets them in its variable \"caps\".")
				return nil
			default:
				return a.printQueue(view)
			}
		},
	}
}

func viewQueue(caps admission.Caps, ledger admission.Ledger, now time.Time) queueView {
	view, uses := queueView{Caps: []capUse{}, Waiting: []waiting{}}, ledger.Uses(now)
	if !caps.Any() {
		return view
	}
	values := slices.Concat(slices.Collect(maps.Keys(uses)), slices.Collect(maps.Keys(caps.Values)))
	slices.Sort(values)
	for _, value := range slices.Compact(values) {
		if value == "" || caps.Label != "" {
			view.Caps = append(view.Caps, capUse{caps.Label, value, caps.Of(value), uses[value]})
		}
	}
	for _, id := range ledger.Waiting() {
		e := ledger.Entries[id]
		view.Waiting = append(view.Waiting, waiting{id, e.Priority, e.GPUs, e.Since, e.Why})
	}
	return view
}

func (a *app) printQueue(view queueView) error {
	rows := [][]string{{"CAP", "GPUS", "SPENT THIS MONTH", "HELD FOR RUNNING JOBS"}}
	for _, c := range view.Caps {
		row := []string{"deployment", strconv.Itoa(c.Use.GPUs), show.Dollars(c.Use.SpentUSD), show.Dollars(c.Use.HeldUSD)}
		if c.Value != "" {
			row[0] = c.Label + "=" + c.Value
		}
		if c.Limit.GPUs > 0 {
			row[1] += fmt.Sprint(" of ", c.Limit.GPUs)
		}
		if c.Limit.MonthlyUSD > 0 {
			row[2] += " of " + show.Dollars(c.Limit.MonthlyUSD)
		}
		rows = append(rows, row)
	}
	if err := a.printTable(rows); err != nil || len(view.Waiting) == 0 {
		return err
	}
	a.print("")
	rows = [][]string{{"WAITING", "PRIORITY", "GPUS", "SUBMITTED", "WHY"}}
	for _, w := range view.Waiting {
		rows = append(rows, []string{w.ID, strconv.Itoa(w.Priority), strconv.Itoa(w.GPUs), humanize.Time(w.Since), w.Why})
	}
	return a.printTable(rows)
}
