package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/demo"
	"mayfly.dev/mayfly/internal/localcloud"
)

// demoResult is what the demo found.
type demoResult struct {
	Preempted     demoRun           `json:"preempted"`
	Uninterrupted demoRun           `json:"uninterrupted"`
	WeightsEqual  bool              `json:"weights_equal"`
	Resources     []client.Resource `json:"resources"`
}

type demoRun struct {
	Status job.Status `json:"status"`
	SHA256 string     `json:"weights_sha256"`
}

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Train a small model through a preemption, on the local cloud",
		Example: "  mayfly demo",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withLocalCloud(cmd.Context(), func(cloud localcloud.Client, c *client.Client) error { return a.demo(cmd.Context(), cloud, c) })
		},
	}
	var expectPreemption bool
	train := &cobra.Command{
		Use: "train", Hidden: true, Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Train(cmd.Context(), demo.FromEnvironment(expectPreemption), a.stdout)
		},
	}
	train.Flags().BoolVar(&expectPreemption, "expect-preemption", false, "do not finish the first attempt")
	cmd.AddCommand(train)
	return cmd
}

func (a *app) demo(ctx context.Context, cloud localcloud.Client, c *client.Client) (err error) {
	story := *a
	story.stderr = a.stdout
	if a.json {
		story.stdout, story.stderr = a.stderr, a.stderr
	}

	var result demoResult
	story.print("Mayfly runs here against its local cloud: the real functions and agent, with processes for VMs.")
	story.print("\n1. Train a neural network on a Spot H100:8, and lose the VM part-way.\n")
	if result.Preempted, err = story.demoJob(ctx, c, &cloud); err != nil {
		return err
	}
	story.print("\n2. Train it again, undisturbed.")
	quiet := *a
	quiet.stdout, quiet.stderr = io.Discard, io.Discard
	if result.Uninterrupted, err = quiet.demoJob(ctx, c, nil); err != nil {
		return err
	}
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	result.WeightsEqual, result.Resources = result.Preempted.SHA256 == result.Uninterrupted.SHA256, survey.Resources
	story.json = false
	if err := story.concludeDemo(result, survey); err != nil || !a.json {
		return err
	}
	return a.printJSON(result)
}

// demoJob trains the model and fetches its weights. Given the cloud's controls, it preempts the job at its first checkpoint.
func (a *app) demoJob(ctx context.Context, c *client.Client, controls *localcloud.Client) (demoRun, error) {
	self, err := a.self()
	if err != nil {
		return demoRun{}, err
	}
	preempt := controls != nil
	d := draft{job: spec.Job{
		ID: newID("demo"), Name: "Two spirals", GPU: spec.GPUs{{Model: "H100", Count: 8}}, Timeout: spec.Duration(10 * time.Minute),
		Run: spec.Command{Argv: []string{self, "demo", "train", fmt.Sprintf("--expect-preemption=%t", preempt)}},
	}}
	if err := a.submit(ctx, c, d, true); err != nil {
		return demoRun{}, err
	}
	teller, output := narrator{app: a}, logPrinter{app: a, client: c, out: a.stdout}
	status, err := follow(ctx, c, d.job.ID, func(status job.Status) (done, active bool, err error) {
		_, err = output.more(ctx, status)
		teller.tell(status)
		if err == nil && preempt && status.Checkpoint != nil {
			a.say(">>> Google takes the VM back, with a notice.")
			_, err = controls.Preempt(ctx, localcloud.Preemption{JobID: status.ID})
			preempt = false
		}
		return status.Released, true, err
	})
	if err != nil {
		return demoRun{}, err
	}
	if status.State != job.Succeeded {
		return demoRun{}, fmt.Errorf("the demo's job %s ended %s: %s", status.ID, stateText(status), status.Message)
	}
	sum, err := a.weightsHash(ctx, c, status.ID)
	return demoRun{Status: status, SHA256: sum}, err
}

func (a *app) weightsHash(ctx context.Context, c *client.Client, id string) (string, error) {
	dir, err := os.MkdirTemp("", "mayfly-demo-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if _, err := a.download(ctx, c, id, dir, downloadOptions{}); err != nil {
		return "", err
	}
	weights, err := os.ReadFile(filepath.Join(dir, demo.WeightsFile))
	return fmt.Sprintf("%x", sha256.Sum256(weights)), err
}

// concludeDemo shows the evidence, and fails if any of it is wrong.
func (a *app) concludeDemo(result demoResult, survey client.Survey) error {
	status := result.Preempted.Status
	last := status.Attempts[len(status.Attempts)-1]
	a.print("\n3. Compare the downloaded weights.\n")
	a.print("   preempted, resumed from %-10s sha256 %.32s", text(last.Restored, "nothing"), result.Preempted.SHA256)
	a.print("   %-34s sha256 %.32s", "uninterrupted", result.Uninterrupted.SHA256)
	if !result.WeightsEqual || last.Restored == nil {
		return errors.New("the preempted job did not resume to the same weights")
	}
	a.print("   The weights are equal, bit for bit.")

	a.print("\n4. What the preempted job would have cost on H100s.\n")
	a.print("   %s: %s of type %s at %s an hour, each billed for at least a minute.",
		show.Dollars(status.CostUSD), show.Counted(len(status.Attempts), "Spot VM"), last.Machine, show.Dollars(last.USDPerHour))
	if machine, ok := placement.Builtin().Machine(last.Machine); ok {
		a.print("   Left on for a day, one such VM costs %s on demand.", show.Dollars(24*machine.Regions[placement.RegionOf(last.Zone)].OnDemand))
	}

	a.print("\n5. Ask Compute what is left.\n")
	if err := a.printSurvey(survey); err != nil {
		return err
	}
	if slices.ContainsFunc(survey.Resources, func(r client.Resource) bool { return r.JobID == status.ID || r.JobID == result.Uninterrupted.Status.ID }) {
		return errors.New("the demo's jobs left something behind")
	}
	a.print("\nNext: %s\n      %s    # these jobs in a browser: timeline, logs and spend\n      mayfly run --local -- echo hello",
		a.command("status %s", status.ID), a.command("dashboard"))
	return nil
}
