package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/doctor"
)

type doctorOptions struct {
	siteOptions
	// bySite is set if flags name the deployment, and not a profile.
	bySite   bool
	file     string
	regions  []string
	sweepAge time.Duration
}

func (a *app) doctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use:   "doctor [FILE]",
		Short: "Find what would stop a deploy or a job, and how to fix it",
		Long: `Check credentials, billing, APIs, permissions, organisation policies, GPU quota, the VM image,
the subscriptions, the sweep and drift. It changes nothing. Quota is checked for FILE's job, or for H100:1.

It examines the chosen profile's deployment or, with --project, one that need not exist yet.`,
		Example: "  mayfly doctor job.yaml\n  mayfly doctor --project acme-gpu --region us-central1",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			o.file = args[0]
			return takes("FILE")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.bySite = cmd.Flags().Changed("project") || cmd.Flags().Changed("name")
			return a.doctor(cmd.Context(), o)
		},
	}
	o.bind(cmd)
	cmd.Flags().StringSliceVar(&o.regions, "region", nil, "a region to check in place of the deployment's; can be repeated")
	cmd.Flags().DurationVar(&o.sweepAge, "sweep-age", 5*time.Minute, "how long ago the last sweep may have finished")
	return cmd
}

func (a *app) doctor(ctx context.Context, o doctorOptions) error {
	subject, err := a.doctorSubject(o)
	if err != nil {
		return err
	}
	var findings []doctor.Finding
	counts := map[doctor.Result]int{}
	report := func(f doctor.Finding) {
		findings = append(findings, f)
		if counts[f.Result]++; !a.json && ctx.Err() == nil {
			a.printFinding(f)
		}
	}
	subject.Site, err = a.doctorSite(ctx, o, &subject)
	switch signedOut, ok := errors.AsType[signInError](err); {
	case ok:
		doctor.SignedOut(signedOut, report)
	case err != nil:
		return err
	default:
		doctor.Examine(ctx, subject, report)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	failures := counts[doctor.Fail]
	if a.json {
		if err := a.printJSON(struct {
			OK     bool             `json:"ok"`
			Checks []doctor.Finding `json:"checks"`
		}{failures == 0, findings}); err != nil {
			return err
		}
	}
	a.say("%d passed, %d failed, %d could not be checked.", counts[doctor.Pass], failures, counts[doctor.Skipped])
	if failures > 0 {
		return exitError{status: exitCloud}
	}
	return nil
}

// doctorSubject reads the flags and the job before any cloud is reached.
func (a *app) doctorSubject(o doctorOptions) (doctor.Subject, error) {
	var job spec.Job
	_, err := deployOptions{regions: o.regions}.given()
	if err == nil && o.sweepAge <= 0 {
		err = badInput("--sweep-age needs a duration above zero, such as 5m")
	}
	if err == nil && o.file != "" {
		job, err = a.read(jobOptions{file: o.file}, placement.WholeMarket())
	}
	return doctor.Subject{Regions: o.regions, Need: job.Need(), SweepAge: o.sweepAge, Say: a.say}, err
}

// signInError is a finding, where any other trouble in reaching a site ends the command.
type signInError struct{ error }

// doctorSite signs in, and gives the subject its profile if one is used.
func (a *app) doctorSite(ctx context.Context, o doctorOptions, subject *doctor.Subject) (*deploy.Site, error) {
	if o.bySite {
		site, _, err := a.site(ctx, o.siteOptions)
		if err != nil && !a.isLocal() && statusOf(err) != exitBadInput {
			// The finding has its own advice.
			message, _, _ := strings.Cut(err.Error(), "\n")
			err = signInError{errors.New(message)}
		}
		return site, err
	}
	p, err := a.profile()
	if err != nil {
		return nil, fmt.Errorf("%w\nBefore a deployment exists: mayfly doctor --project PROJECT", err)
	}
	subject.Profile = &p.Deployment
	access := p.access()
	if a.isLocal() || p.Endpoint != "" {
		// The local cloud lets only its owner look at the project.
		owner := *a
		owner.local = true
		site, _, err := owner.site(ctx, o.siteOptions)
		if err != nil {
			return nil, err
		}
		if a.isLocal() || site.Access.Endpoint == p.Endpoint {
			access = site.Access
		}
	}
	site, err := deploy.NewSite(ctx, access, p.Project, p.Name)
	if err != nil {
		return nil, signInError{err}
	}
	return site, nil
}

func (a *app) printFinding(f doctor.Finding) {
	const layout = "%-7s  %-13s  %s"
	indent := "\n" + fmt.Sprintf(layout, "", "", "")
	result := string(f.Result)
	if f.Result == doctor.Fail {
		result = strings.ToUpper(result)
	}
	a.print(layout, result, f.Check, strings.ReplaceAll(f.Detail, "\n", indent))
	if f.Fix != "" {
		a.print(layout, "", "  fix:", strings.ReplaceAll(f.Fix, "\n", indent))
	}
}
