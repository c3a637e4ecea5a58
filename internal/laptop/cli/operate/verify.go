package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/verify"
)

type verifyOptions struct {
	gpu, image, report string
	labels             []string
	wait               flags.Duration
	yes, dryRun        bool
}

func verifyCommand(a *app.App) *cobra.Command {
	o := verifyOptions{wait: flags.Duration{Value: new(spec.Duration(30 * time.Minute))}}
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Run small jobs that check what Mayfly assumes of Google Cloud",
		Long: `Run small jobs on the chosen deployment, and check what Mayfly assumes of Google Cloud. It is for operators.
It shows the cost and asks first, removes its VMs and data afterwards, and writes a report that can be shared.

Exit status: 0 every check passed or was skipped, 2 bad input, 3 a check failed or could not be observed.`,
		Example: "  mayfly verify --dry-run\n  mayfly verify --gpu H100 --report first-day.md",
		Args:    flags.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runVerify(cmd.Context(), a, o, cmd.Root().Version)
		},
	}
	cmd.Flags().StringVar(&o.gpu, "gpu", "", "also check one GPU of this `MODEL`, such as L4; H100 covers the most")
	cmd.Flags().StringVar(&o.image, "image", "", "the container `IMAGE` to run, such as a private one (default "+verify.DefaultImage+")")
	cmd.Flags().StringArrayVar(&o.labels, "label", nil, "give every job the label `NAME=value`, if the caps require one")
	cmd.Flags().StringVar(&o.report, "report", "", "the `FILE` for the report (default: a new one in this folder)")
	cmd.Flags().Var(&o.wait, "wait", "how long to wait for each job")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "check rights and quota, show the cost, and run nothing")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "go ahead without asking")
	return cmd
}

func (o verifyOptions) parse() (verify.Options, error) {
	options := verify.Options{Image: o.image, Labels: map[string]string{}, Patience: time.Duration(*o.wait.Value)}
	if options.Patience <= 0 {
		return options, badinput.Errorf("--wait needs a duration above zero, such as 30m")
	}
	if o.gpu != "" {
		gpu := &options.GPU
		if gpu.UnmarshalText([]byte(o.gpu)) != nil || gpu.Count != 1 || gpu.Profile != "" || gpu.Model == placement.NoGPU {
			return options, badinput.Errorf("--gpu: %q is not a model; write it like L4 or H100", o.gpu)
		}
	}
	for _, label := range o.labels {
		name, value, ok := strings.Cut(label, "=")
		if !ok || name == "" || name == verify.Label {
			return options, badinput.Errorf("--label: %q is not a label of your own; write it like client=acme", label)
		}
		options.Labels[name] = value
	}
	return options, nil
}

func runVerify(ctx context.Context, a *app.App, o verifyOptions, version string) error {
	options, err := o.parse()
	if err = cmp.Or(err, checkCanAsk(a, o.yes || o.dryRun)); err != nil {
		return err
	}
	v, err := verify.Prepare(ctx, a.Target(), options, a.Console)
	if err != nil {
		return err
	}
	if err := showCosts(a, v, o.dryRun); err != nil || o.dryRun {
		return err
	}
	if !o.yes && !a.Ask(ctx, "Run these jobs?") {
		return badinput.Errorf("stopped; nothing was created")
	}
	path := cmp.Or(o.report, v.ID+".md")
	if err := checkWritable(a.Env.Path(path)); err != nil {
		return badinput.Errorf("--report: cannot write %s: %v", path, errors.Unwrap(err))
	}

	defer a.OutliveClosedPipes()()
	label := verify.Label + "=" + v.ID
	byHand := fmt.Sprintf("  %s\n  %s", a.Command("cancel --label %s", label), a.Command("rm --label %s --yes", label))
	a.Say("If this command is killed, its jobs end within their budgets, and their data is deleted %s later. To do that sooner:\n%s\n",
		spec.Duration(verify.Retain), byHand)
	report := v.Run(ctx)

	err = errors.Join(printReport(a, report), os.WriteFile(a.Env.Path(path), []byte(report.Markdown(version)), 0o644))
	if a.Say("\n%s", report.Summary()); err == nil {
		a.Say("The report is in %s.", path)
	}
	if report.Count(verify.Failed) > 0 {
		a.Say("docs/unverified.md says what follows from each check that failed.")
	}
	if report.Leftover {
		a.Say("Something may be left, and bill. \"%s\" shows the VMs. To remove what is left:\n%s", a.Command("resources"), byHand)
	}
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return app.ExitError{Status: app.ExitInterrupted}
	case !report.OK:
		return app.ExitError{Status: app.ExitCloud}
	default:
		return nil
	}
}

// checkWritable comes before the jobs, so that a wrong path costs nothing. It changes no file, and leaves none.
func checkWritable(path string) error {
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if statErr != nil {
		defer os.Remove(path)
	}
	return file.Close()
}

// showCosts gives the costs as the result of a dry run, and else as a message before the question.
func showCosts(a *app.App, v *verify.Verification, dryRun bool) error {
	out, costs := a.Console, v.Costs()
	if !dryRun {
		out.Stdout = a.Stderr
	} else if a.JSON {
		return a.PrintJSON(struct {
			Jobs []verify.Cost `json:"jobs"`
		}{costs})
	}
	rows := [][]string{{"JOB", "MACHINE", "VMS", "AT MOST"}}
	var likely, most float64
	for _, c := range costs {
		rows = append(rows, []string{c.Job, c.Machine, strconv.Itoa(c.VMs), show.Dollars(c.MostUSD)})
		likely, most = likely+c.LikelyUSD, most+c.MostUSD
	}
	err := out.PrintTable(rows)
	out.Print("The VMs should cost about %s, and their budgets add up to %s. Disks, storage and NAT add a few cents.",
		show.Dollars(likely), show.Dollars(most))
	if a.Target().IsLocal() {
		out.Print("On the local cloud nothing bills.")
	}
	return err
}

func printReport(a *app.App, report verify.Report) error {
	if a.JSON {
		return a.PrintJSON(report)
	}
	for _, table := range report.Tables() {
		for i, heading := range table[0] {
			table[0][i] = strings.ToUpper(heading)
		}
		a.Print("")
		if err := a.PrintTable(table); err != nil {
			return err
		}
	}
	return nil
}
