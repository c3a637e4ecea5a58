package run

import (
	"context"
	"crypto/rand"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/pipeline"
	"mayfly.dev/mayfly/internal/laptop/submit"
)

type ciOptions struct {
	flags.Job
	key, summary, outputs string
}

func ciCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ci",
		Short:   "Run a job as a step of GitHub Actions or GitLab CI",
		Example: "  mayfly ci run job.yaml\n  mayfly ci cancel job.yaml",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var o ciOptions
	run := &cobra.Command{
		Use:   "run [FILE] [-- ARGV]",
		Short: "Run a job under an ID that is derived from the pipeline's run",
		Long: `Like "mayfly run", under an ID that is derived from the pipeline's run and these arguments.
When the step is run again it attaches to a job that is running or has succeeded, and retries from its
last checkpoint one that failed or was cancelled.

` + app.ExitStatusHelp,
		Example: `  mayfly ci run job.yaml --summary "$GITHUB_STEP_SUMMARY" --outputs "$GITHUB_OUTPUT"`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runStep(cmd.Context(), a, o) },
	}
	run.Flags().StringVar(&o.summary, "summary", "", "append the verdict and the cost to this `FILE`, as Markdown")
	run.Flags().StringVar(&o.outputs, "outputs", "", "append mayfly_id, mayfly_state and mayfly_cost_usd to this `FILE`, as NAME=value")
	cancel := &cobra.Command{
		Use:     "cancel [FILE] [-- ARGV]",
		Short:   "Cancel the job that \"ci run\" started with the same arguments",
		Example: "  mayfly ci cancel job.yaml",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cancelStep(cmd.Context(), a, o) },
	}
	for _, step := range []*cobra.Command{run, cancel} {
		o.Bind(step)
		step.Flags().StringVar(&o.Flags.ID, "id", "", "the job's ID, in place of the derived one")
		step.Flags().StringVar(&o.key, "key", "", "`TEXT` that tells this job from others of the same CI job that differ only in their variables' values")
		cmd.AddCommand(step)
	}
	return cmd
}

func stepID(a *app.App, o ciOptions) (string, error) {
	if o.Flags.ID != "" {
		return o.Flags.ID, nil
	}
	step, err := pipeline.StepOf(a.Env.Get)
	if err != nil {
		return "", badinput.Errorf("%v", err)
	}
	return step.JobIDFor(o.key, o.File, o.Flags, o.EnvFiles), nil
}

func runStep(ctx context.Context, a *app.App, o ciOptions) (err error) {
	if o.Flags.ID, err = stepID(a, o); err != nil {
		return err
	}
	if a.Env.Get("GITHUB_ACTIONS") == "true" {
		resume := stopWorkflowCommands(a)
		defer resume()
	}
	c, id, err := startStep(ctx, a, o.Job)
	if err != nil {
		refused := job.Status{ID: o.Flags.ID, State: job.Rejected, Message: err.Error()}
		if app.StatusOf(err) == app.ExitBadInput {
			err = errors.Join(err, recordStep(a, o, refused))
		}
		return err
	}
	err = awaitWithOutput(ctx, a, c, id)
	if status, statusErr := c.Status(ctx, id); statusErr == nil && status.State.Final() {
		if recordErr := recordStep(a, o, status); recordErr != nil {
			a.Say("Note: %v", recordErr) // The step's verdict is the job's.
		}
	}
	return err
}

// stopWorkflowCommands keeps a line of the job's, such as ::error::, from being taken for a command.
// The runner reads the two streams apart, so they become one, unless stdout is for JSON.
func stopWorkflowCommands(a *app.App) (resume func()) {
	if !a.JSON {
		a.Stderr = a.Stdout
	}
	token := rand.Text()
	a.Say("::stop-commands::%s", token)
	return func() { a.Say("\n::%s::", token) }
}

func startStep(ctx context.Context, a *app.App, o flags.Job) (*client.Client, string, error) {
	c, err := a.ConnectFor(ctx, o.Flags.ID)
	if err != nil {
		return nil, "", err
	}
	id, err := submit.Step(ctx, c, a, o.Flags.ID, func() error {
		d, err := o.Draft(ctx, a)
		if err != nil {
			return err
		}
		return start(ctx, a, c, d, true)
	})
	return c, id, err
}

func cancelStep(ctx context.Context, a *app.App, o ciOptions) error {
	id, err := stepID(a, o)
	if err != nil {
		return err
	}
	c, err := a.ConnectFor(ctx, id)
	if err != nil {
		return err
	}
	if newest, err := c.Newest(ctx, id); err == nil {
		id = newest.ID
	} else if !errors.Is(err, client.ErrNoJob) {
		return err
	}
	if err = cancelOne(ctx, a, id); errors.Is(err, client.ErrNoJob) {
		a.Say("The step had not submitted %s.", id)
		return nil
	}
	return err
}

func recordStep(a *app.App, o ciOptions, status job.Status) error {
	summaryErr := appendTo(a.Env.Path(o.summary), pipeline.Summary(status))
	return errors.Join(summaryErr, appendTo(a.Env.Path(o.outputs), pipeline.Outputs(status)))
}

func appendTo(path, text string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
