package cli

import (
	"os"

	"github.com/spf13/cobra"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate [FILE]",
		Short:   "Check a job file without a cloud",
		Long:    "Check a job file, by default " + defaultFile + ", without a cloud. With --json, print the job with its defaults filled in, or its problems.",
		Example: "  mayfly validate job.yaml\n  mayfly validate --json - < job.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			args = append(args, defaultFile)
			stages, err := a.stagesOf(jobOptions{file: args[0]})
			if err != nil {
				return err
			}
			for _, stage := range stages {
				if err := a.validate(stage); err != nil {
					return err
				}
			}
			if !a.json {
				a.print("%s is valid.", args[0])
			}
			return nil
		},
	}
}

func (a *app) validate(o jobOptions) error {
	job, err := a.read(o, a.market(nil))
	if err != nil {
		return a.withProblems(err)
	}
	if dir, isLocal := a.localWorkdir(job, o.file); isLocal {
		if info, err := os.Stat(a.env.Path(dir)); err != nil || !info.IsDir() {
			a.say("Note: the workdir %s is not a folder on this machine.", dir)
		}
	}
	if a.json {
		return a.printJSON(job.WithDefaults())
	}
	return nil
}
