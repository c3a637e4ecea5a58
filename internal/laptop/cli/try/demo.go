package try

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/cli/view"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/demo"
	"mayfly.dev/mayfly/internal/laptop/progress"
	"mayfly.dev/mayfly/internal/localcloud"
)

func demoCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Train a small model through a preemption, on the local cloud",
		Example: "  mayfly demo",
		Args:    flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.Local = true
			return a.Target().BorrowLocal(cmd.Context(), func(cloud localcloud.Client, c *client.Client) error {
				return a.DetachedIfInterrupted(runDemo(cmd.Context(), a, cloud, c))
			})
		},
	}
	var expectPreemption bool
	train := &cobra.Command{
		Use: "train", Hidden: true, Args: flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Train(cmd.Context(), demo.FromEnvironment(a.Env, expectPreemption), a.Stdout)
		},
	}
	train.Flags().BoolVar(&expectPreemption, "expect-preemption", false, "do not finish the first attempt")
	cmd.AddCommand(train)
	return cmd
}

func runDemo(ctx context.Context, a *app.App, cloud localcloud.Client, c *client.Client) error {
	program, err := a.Target().Executable()
	if err != nil {
		return err
	}
	// The story is told on one stream, so that it stays in order. That is stdout, unless stdout is for JSON.
	stream := a.Stdout
	if a.JSON {
		stream = a.Stderr
	}
	story := *a
	story.Console = app.Console{Stdout: stream, Stderr: stream}

	var result demo.Result
	story.Print("Mayfly runs here against its local cloud: the real functions and agent, with processes for VMs.")
	story.Print("\n1. Train a neural network on a Spot H100:8, and lose the VM part-way.\n")
	training := demo.Job{Cloud: cloud, Client: c, Program: program, Preempt: true, Report: story, Output: stream}
	if result.Preempted, err = training.Run(ctx); err != nil {
		return err
	}
	story.Print("\n2. Train it again, undisturbed.")
	training.Preempt, training.Report, training.Output = false, &progress.Log{}, io.Discard
	if result.Uninterrupted, err = training.Run(ctx); err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	result.WeightsEqual, result.Resources = result.Preempted.SHA256 == result.Uninterrupted.SHA256, survey.Resources
	if err := concludeDemo(&story, result, survey); err != nil || !a.JSON {
		return err
	}
	return a.PrintJSON(result)
}

// concludeDemo shows the evidence, and fails if any of it is wrong.
func concludeDemo(a *app.App, result demo.Result, survey client.Survey) error {
	status := result.Preempted.Status
	last := status.Attempts[len(status.Attempts)-1]
	a.Print("\n3. Compare the downloaded weights.\n")
	a.Print("   preempted, resumed from %-10s sha256 %.32s", show.Optional(last.Restored, "nothing"), result.Preempted.SHA256)
	a.Print("   %-34s sha256 %.32s", "uninterrupted", result.Uninterrupted.SHA256)
	if !result.WeightsEqual || last.Restored == nil {
		return errors.New("the preempted job did not resume to the same weights")
	}
	a.Print("   The weights are equal, bit for bit.")

	a.Print("\n4. What the preempted job would have cost on H100s.\n")
	a.Print("   %s: %s of type %s at %s an hour, each billed for at least a minute.",
		show.Dollars(status.CostUSD), show.Counted(len(status.Attempts), "Spot VM"), last.Machine, show.Dollars(last.USDPerHour))
	if machine, ok := placement.Builtin().Machine(last.Machine); ok {
		a.Print("   Left on for a day, one such VM costs %s on demand.", show.Dollars(24*machine.Regions[placement.RegionOf(last.Zone)].OnDemand))
	}

	a.Print("\n5. Ask Compute what is left.\n")
	if err := view.PrintSurvey(a, survey); err != nil {
		return err
	}
	if result.LeftSomething() {
		return errors.New("the demo's jobs left something behind")
	}
	a.Print("\nNext: %s\n      %s    # these jobs in a browser: timeline, logs and spend\n      mayfly run --local -- echo hello",
		a.Command("status %s", status.ID), a.Command("dashboard"))
	return nil
}
