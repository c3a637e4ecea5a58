package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func (a *app) resourcesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resources",
		Short: "List every VM and disk that still bills",
		Long: `List every VM and disk of this deployment, from Compute's own inventory and not from Mayfly's records.
Each is owned by a job, an orphan that the sweep deletes, foreign (it has only the label), or unknown.`,
		Example: "  mayfly resources\n  test \"$(mayfly resources --json)\" = '[]'",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.resources(cmd.Context()) },
	}
}

func (a *app) resources(ctx context.Context) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	return a.printSurvey(survey)
}

func (a *app) printSurvey(survey client.Survey) error {
	if err := a.printResources(survey.Resources); err != nil {
		return err
	}
	if !a.json && len(survey.Resources)+len(survey.Unreachable) == 0 {
		a.print("Compute lists no VMs and no disks: nothing is billing.")
	}
	if survey.Doubt != nil {
		a.say("%v", doubtOf(survey))
	}
	return incomplete(survey)
}

func (a *app) reapCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "reap",
		Short: "Delete the orphaned VMs and disks now, or show which the sweep would",
		Long: `Delete the VMs and loose disks that no job owns, by the rule that the sweep applies each minute.
It works while the functions are down. Anyone may use --dry-run; deleting is for operators.`,
		Example: "  mayfly reap --dry-run",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.reap(cmd.Context(), dryRun) },
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list them, and delete nothing")
	return cmd
}

func (a *app) reap(ctx context.Context, dryRun bool) error {
	connect, verb := a.connectAsOperator, "Deleting"
	if dryRun {
		connect, verb = a.connect, "The reaper would delete"
	}
	c, err := connect(ctx)
	if err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	orphans := survey.Reapable()
	a.say("%s %d of %s.", verb, len(orphans), show.Counted(len(survey.Resources), "resource"))
	if err = a.printResources(orphans); err == nil && !dryRun {
		err = c.Reap(ctx, orphans)
	}
	return cmp.Or(err, incomplete(survey), doubtOf(survey))
}

func (a *app) printResources(resources []client.Resource) error {
	if a.json {
		return a.printJSON(resources)
	}
	if len(resources) == 0 {
		return nil
	}
	rows := [][]string{{"KIND", "NAME", "ZONE", "TYPE", "STATUS", "CREATED", "JOB", "STANDING"}}
	for _, r := range resources {
		if r.Kind == gce.KindDisk {
			r.Type = fmt.Sprintf("%s %dGB", r.Type, r.SizeGB)
		}
		rows = append(rows, []string{string(r.Kind), r.Name, r.Zone, r.Type, r.Status, humanize.Time(r.CreatedAt), cmp.Or(r.JobID, "-"), string(r.Standing)})
	}
	return a.printTable(rows)
}

// incomplete fails a partial list, which must not pass for an empty one.
func incomplete(survey client.Survey) error {
	if len(survey.Unreachable) == 0 {
		return nil
	}
	return fmt.Errorf("the list is incomplete: Compute could not reach %s", strings.Join(survey.Unreachable, ", "))
}

func doubtOf(survey client.Survey) error {
	if survey.Doubt == nil {
		return nil
	}
	return fmt.Errorf("the standing of some resources is unknown, so they are not reaped: %w", survey.Doubt)
}
