package try

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/draft"
	"mayfly.dev/mayfly/internal/laptop/importer"
)

func importCommand(a *app.App) *cobra.Command {
	o := importer.Options{Set: map[string]string{}}
	var assignments []string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Turn a SkyPilot, dstack or Cloud Batch file into a job",
		Long: "Print a SkyPilot task, a dstack task or a Cloud Batch job as a Mayfly job.\n" +
			"A SkyPilot pipeline becomes a file with a job for each stage, joined with after.\n" +
			"Whatever is changed or left out is named on stderr, with its line.",
		Example: "  mayfly import task.sky.yaml > mayfly.yaml\n  mayfly import batch-job.json --set MACHINE_TYPE=g2-standard-8\n" +
			"  mayfly import --json - < batch-job.json",
		Args: flags.Takes("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			if args[0] == "" {
				return badinput.Errorf("the file's name is empty")
			}
			if o.ID != "" && !spec.ValidID(o.ID) {
				return badinput.Errorf("--id: %q is no ID; use up to 63 small letters, digits, - and _", o.ID)
			}
			for _, assignment := range assignments {
				name, value, found := strings.Cut(assignment, "=")
				if !found || name == "" {
					return badinput.Errorf("--set: write %q as NAME=value", assignment)
				}
				o.Set[name] = value
			}
			data, err := draft.ReadFile(a.Env, a.Stdin, args[0])
			if err != nil {
				return badinput.Errorf("%v", err)
			}
			imported, err := importer.Import(data, o)
			if err != nil {
				return a.WithProblems(fmt.Errorf("%s cannot be imported:\n%w", args[0], err))
			}
			for _, note := range imported.Notes {
				a.Say("Note: %s", note)
			}
			if a.JSON {
				return a.PrintJSON(imported)
			}
			_, err = io.WriteString(a.Stdout, imported.YAML)
			return err
		},
	}
	cmd.Flags().StringArrayVar(&assignments, "set", nil, "the value of a template's placeholder, as `NAME=value`; can be repeated")
	cmd.Flags().StringVar(&o.ID, "id", "", "the job's ID, or the start of each stage's (default the pipeline's name)")
	return cmd
}
