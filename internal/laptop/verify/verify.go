// Package verify runs small jobs on a deployment, to see whether what Mayfly assumes of Google Cloud is true.
//
// It works in three stages. Prepare plans the jobs and creates nothing. Run gathers Evidence and cleans up.
// Judge, which does no I/O, turns that into a finding for each check.
package verify

import (
	"context"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/profile"
	"mayfly.dev/mayfly/internal/laptop/progress"
	"mayfly.dev/mayfly/internal/laptop/submit"
)

// Label is on every job, with the verification's ID as its value.
const Label = "mayfly-verify"

// DefaultImage is small, and has the C library that nvidia-smi needs.
const DefaultImage = "ubuntu:24.04"

// Options are the operator's choices.
type Options struct {
	// GPU is the model to check, if any.
	GPU spec.GPU
	// Image is the container to run. The local cloud runs none unless one is given.
	Image string
	// Labels go on every job, for a deployment whose caps require one.
	Labels map[string]string
	// Patience is how long each job is waited for.
	Patience time.Duration
}

// Verification is one run of the checks.
type Verification struct {
	ID string

	options Options
	report  progress.Reporter
	client  *client.Client
	google  *google
	market  placement.Market
	local   bool
	pace    pace

	// first runs alone. After it the tracks run side by side, each one job at a time.
	first  step
	tracks [][]step

	// mu guards submitted, which holds the jobs' IDs in order, and the evidence's Runs.
	mu        sync.Mutex
	submitted []string
	evidence  Evidence
}

// Prepare plans the jobs, and fails if a right, a quota or anything else that they need is missing. It creates nothing.
func Prepare(ctx context.Context, target profile.Target, options Options, report progress.Reporter) (*Verification, error) {
	v := &Verification{ID: submit.NewID("verify"), options: options, report: report}
	chosen, err := target.Profile()
	if err != nil {
		return nil, err
	}
	if v.market, err = target.Market(); err != nil {
		return nil, err
	}
	if v.client, err = target.Connect(ctx, profile.Operator); err != nil {
		return nil, err
	}
	if v.google, err = connect(ctx, v.client); err != nil {
		return nil, profile.WithSignInAdvice(err)
	}
	v.local = target.IsLocal() || chosen.Endpoint != ""
	v.pace = paceFor(v.local)
	if !v.local && options.Image == "" {
		v.options.Image = DefaultImage
	}
	return v, v.preflight(ctx, target)
}

// Run runs the jobs and removes what they leave, also if ctx ends. The report then has what was seen so far.
func (v *Verification) Run(ctx context.Context) Report {
	v.evidence = Evidence{
		BeganAt: time.Now().UTC(), Local: v.local, Deployment: v.client.Deployment, Market: v.market, Runs: map[string]Run{},
	}
	defer context.AfterFunc(ctx, func() {
		v.report.Say("Interrupted. Cleaning up; a second Ctrl-C leaves that to the commands above.")
	})()
	v.take(ctx, v.first)
	var running sync.WaitGroup
	for _, track := range v.tracks {
		running.Go(func() {
			for _, step := range track {
				v.take(ctx, step)
			}
		})
	}
	running.Wait()
	v.evidence.Storage = v.tryStorage(ctx)
	v.readDeployment(ctx)
	v.evidence.Left = v.cleanUp(ctx)
	v.readLogs(ctx)
	v.readMetrics(ctx)
	return newReport(v.ID, v.evidence)
}

func (v *Verification) homeRegion() string { return v.client.Deployment.Regions[0] }

func (v *Verification) jobID(name string) string { return v.ID + "-" + name }
