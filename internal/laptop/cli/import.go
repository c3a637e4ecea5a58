package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/importer"
)

func (a *app) importCommand() *cobra.Command {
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
		Args: takes("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			if args[0] == "" {
				return badInput("the file's name is empty")
			}
			if o.ID != "" && !spec.ValidID(o.ID) {
				return badInput("--id: %q is no ID; use up to 63 small letters, digits, - and _", o.ID)
			}
			for _, assignment := range assignments {
				name, value, found := strings.Cut(assignment, "=")
				if !found || name == "" {
					return badInput("--set: write %q as NAME=value", assignment)
				}
				o.Set[name] = value
			}
			data, err := a.document(args[0])
			if err != nil {
				return badInput("%v", err)
			}
			imported, err := importer.Import(data, o)
			if err != nil {
				return a.withProblems(fmt.Errorf("%s cannot be imported:\n%w", args[0], err))
			}
			for _, note := range imported.Notes {
				a.say("Note: %s", note)
			}
			if a.json {
				return a.printJSON(imported)
			}
			_, err = io.WriteString(a.stdout, imported.YAML)
			return err
		},
	}
	cmd.Flags().StringArrayVar(&assignments, "set", nil, "the value of a template's placeholder, as `NAME=value`; can be repeated")
	cmd.Flags().StringVar(&o.ID, "id", "", "the job's ID, or the start of each stage's (default the pipeline's name)")
	return cmd
}

// importAdvice follows the problems of a file that was written for another tool.
func importAdvice(file string, data []byte) string {
	tool := importer.Recognise(data)
	if tool == "" {
		return ""
	}
	return fmt.Sprintf("\nThis looks like a %s file. Convert it with: mayfly import %s", tool, shellQuote(file))
}
