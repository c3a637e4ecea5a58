package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/pipeline"
)

type ciOptions struct {
	jobOptions
	key, summary, outputs string
}

func (a *app) ciCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ci",
		Short:   "Run a job as a step of GitHub Actions or GitLab CI",
		Example: "  mayfly ci run job.yaml\n  mayfly ci cancel job.yaml",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var o ciOptions
	run := &cobra.Command{
		Use:   "run [FILE] [-- ARGV]",
		Short: "Run a job under an ID that is derived from the pipeline's run",
		Long: `Like "mayfly run", under an ID that is derived from the pipeline's run and these arguments.
When the step is run again it attaches to a job that is running or has succeeded, and retries from its
last checkpoint one that failed or was cancelled.

` + exitStatusHelp,
		Example: `  mayfly ci run job.yaml --summary "$GITHUB_STEP_SUMMARY" --outputs "$GITHUB_OUTPUT"`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runStep(cmd.Context(), o) },
	}
	run.Flags().StringVar(&o.summary, "summary", "", "append the verdict and the cost to this `FILE`, as Markdown")
	run.Flags().StringVar(&o.outputs, "outputs", "", "append mayfly_id, mayfly_state and mayfly_cost_usd to this `FILE`, as NAME=value")
	cancel := &cobra.Command{
		Use:     "cancel [FILE] [-- ARGV]",
		Short:   "Cancel the job that \"ci run\" started with the same arguments",
		Example: "  mayfly ci cancel job.yaml",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.cancelStep(cmd.Context(), o) },
	}
	for _, step := range []*cobra.Command{run, cancel} {
		o.bindDraft(step)
		step.Flags().StringVar(&o.flags.ID, "id", "", "the job's ID, in place of the derived one")
		step.Flags().StringVar(&o.key, "key", "", "`TEXT` that tells this job from others of the same CI job that differ only in their variables' values")
		cmd.AddCommand(step)
	}
	return cmd
}

func (a *app) stepID(o ciOptions) (string, error) {
	if o.flags.ID != "" {
		return o.flags.ID, nil
	}
	step, err := pipeline.StepOf(a.env.Get)
	if err != nil {
		return "", badInput("%v", err)
	}
	// Not their values: with a timestamp among them, a re-run would start a second job beside the first.
	var names []string
	for _, variable := range o.flags.Env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return step.JobID(o.key, o.file, o.flags.GPU, fmt.Sprintf("%q", [][]string{names, o.envFiles, o.flags.Argv})), nil
}

func (a *app) runStep(ctx context.Context, o ciOptions) (err error) {
	if o.flags.ID, err = a.stepID(o); err != nil {
		return err
	}
	if a.env.Get("GITHUB_ACTIONS") == "true" {
		defer a.stopWorkflowCommands()()
	}
	c, id, err := a.startStep(ctx, o.jobOptions)
	if err != nil {
		refused := job.Status{ID: o.flags.ID, State: job.Rejected, Message: err.Error()}
		if statusOf(err) == exitBadInput {
			err = errors.Join(err, a.recordStep(o, refused))
		}
		return err
	}
	err = a.awaitWithOutput(ctx, c, id)
	if status, statusErr := c.Status(ctx, id); statusErr == nil && status.State.Final() {
		if recordErr := a.recordStep(o, status); recordErr != nil {
			a.say("Note: %v", recordErr) // The step's verdict is the job's.
		}
	}
	return err
}

// stopWorkflowCommands keeps a line of the job's, such as ::error::, from being taken for a command. The runner reads the two streams apart,
// so they become one, unless stdout is for JSON.
func (a *app) stopWorkflowCommands() (resume func()) {
	if !a.json {
		a.stderr = a.stdout
	}
	token := rand.Text()
	a.say("::stop-commands::%s", token)
	return func() { a.say("\n::%s::", token) }
}

// startStep returns the job to follow: a new one, the one that an earlier run of the step left, or its retry.
func (a *app) startStep(ctx context.Context, o jobOptions) (*client.Client, string, error) {
	c, err := a.connectFor(ctx, o.flags.ID)
	if err != nil {
		return nil, "", err
	}
	earlier, err := c.Newest(ctx, o.flags.ID)
	if err != nil && !errors.Is(err, client.ErrNoJob) {
		return nil, "", err
	}
	// This also refuses to pass another job's verdict off as this one's.
	if c, _, err = a.start(ctx, o, true); err != nil && earlier.ID != "" && statusOf(err) == exitBadInput {
		return nil, "", fmt.Errorf("%w\nA re-run must have the same file, workdir and variables. If this is another step, give it a key of its own", err)
	} else if err != nil || earlier.ID == "" {
		return c, o.flags.ID, err
	}
	if !earlier.CancelRequested && (!earlier.State.Final() || earlier.State == job.Succeeded) {
		return c, earlier.ID, nil
	}
	ended, err := follow(ctx, c, earlier.ID, func(s job.Status) (done, active bool, err error) { return s.State.Final() && s.Released, false, nil })
	if err != nil || ended.State == job.Succeeded {
		return c, earlier.ID, err
	}
	a.say("An earlier run of this step left %s %s. Going on from its last checkpoint.", ended.ID, stateText(ended))
	for {
		retried, err := c.Retry(ctx, spec.Reference{ID: ended.ID}, outageGrace)
		if err != nil || retried.Accepted {
			return c, retried.ID, err
		}
	}
}

func (a *app) cancelStep(ctx context.Context, o ciOptions) error {
	id, err := a.stepID(o)
	if err != nil {
		return err
	}
	c, err := a.connectFor(ctx, id)
	if err != nil {
		return err
	}
	if newest, err := c.Newest(ctx, id); err == nil {
		id = newest.ID
	} else if !errors.Is(err, client.ErrNoJob) {
		return err
	}
	if err = a.cancel(ctx, id); errors.Is(err, client.ErrNoJob) {
		a.say("The step had not submitted %s.", id)
		return nil
	}
	return err
}

func (a *app) recordStep(o ciOptions, status job.Status) error {
	outputs := fmt.Sprintf("mayfly_id=%s\nmayfly_state=%s\nmayfly_cost_usd=%.2f\n", status.ID, status.State, status.CostUSD)
	if !spec.ValidReference(status.ID) {
		outputs = "" // It could hold a line of its own.
	}
	return errors.Join(appendTo(a.env.Path(o.summary), pipeline.Summary(status)), appendTo(a.env.Path(o.outputs), outputs))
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
