// Package stage directs a rehearsal on the local cloud, and gathers the evidence that package rehearsal judges.
package stage

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/progress"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
	"mayfly.dev/mayfly/internal/laptop/workdir"
	"mayfly.dev/mayfly/internal/localcloud"
)

// judgedOutput is how much of each attempt's output a rehearsal reads.
const judgedOutput = 4 << 20

// Stage is where a rehearsal takes place, and on what terms.
type Stage struct {
	Cloud  localcloud.Client
	Client *client.Client
	// Notice is nil for the VM's own.
	Notice *spec.Duration
	// Patience is how long a command may run without a checkpoint.
	Patience time.Duration
	// Finish runs the job to its end, and then undisturbed.
	Finish bool

	// Files is the job's workdir, if it has one, and TempDir where that is packed.
	Files   *workdir.Listing
	TempDir string
	// Report hears what happens, and Output gets what the job prints.
	Report progress.Reporter
	Output io.Writer

	// submitted is the ID of the latest job.
	submitted string
}

// Rehearse runs a job through a preemption. After an error a job may still be running, which StopJob ends.
func (s *Stage) Rehearse(ctx context.Context, j spec.Job) (rehearsal.Evidence, error) {
	e, err := s.runPreempted(ctx, j)
	if err != nil || !s.Finish {
		return e, err
	}
	for status := e.Status; ; {
		artifacts, err := s.artifacts(ctx, status)
		e.Runs = append(e.Runs, rehearsal.Run{Status: status, Artifacts: artifacts})
		if err != nil || !e.WantsUndisturbedRun() {
			return e, err
		}
		if status, err = s.runUndisturbed(ctx, j, len(e.Runs)); err != nil {
			return e, err
		}
	}
}

func (s *Stage) runPreempted(ctx context.Context, j spec.Job) (e rehearsal.Evidence, err error) {
	gated := j
	gated.Setup = withGate(j.Setup)
	if err := s.submit(ctx, gated); err != nil {
		return e, err
	}
	d := director{Stage: *s, evidence: &e, witness: newWitness(s.Client, j)}
	e.Job, e.Status.ID = j, j.ID
	// A hold that outlived an interrupted rehearsal would keep the VM's files.
	defer func() { _ = d.release(context.WithoutCancel(ctx)) }() // It also ends when the cloud stops.
	e.Status, err = s.follow(ctx, j.ID, func(status job.Status) error { return d.direct(ctx, status) })
	e.Nodes = d.witness.files
	for i := 0; err == nil && i < len(e.Output); i++ {
		e.Output[i], err = outputStart(ctx, s.Client.Log(j.ID, i+1))
	}
	return e, err
}

func (s *Stage) runUndisturbed(ctx context.Context, j spec.Job, number int) (job.Status, error) {
	if number == 1 {
		s.Report.Say(">>> Running the job undisturbed, to compare the artifacts.")
	} else {
		s.Report.Say(">>> The artifacts differ. Running it undisturbed once more, to see whether they do so by themselves.")
	}
	j.ID = fmt.Sprintf("%s-undisturbed-%d", j.ID, number)
	if err := s.submit(ctx, j); err != nil {
		return job.Status{}, err
	}
	return s.follow(ctx, j.ID, func(job.Status) error { return nil })
}

func (s *Stage) artifacts(ctx context.Context, status job.Status) (map[string]rehearsal.Artifact, error) {
	if status.Artifacts == nil {
		return nil, nil
	}
	folder, err := spec.ParseObjectURL(*status.Artifacts)
	if err != nil {
		return nil, err
	}
	objects, err := s.Client.Data().Files(ctx, folder.Name)
	artifacts := map[string]rehearsal.Artifact{}
	for _, object := range objects {
		artifacts[strings.TrimPrefix(object.Name, folder.Name)] = rehearsal.Artifact{Size: object.Size, CRC32C: object.CRC32C}
	}
	return artifacts, err
}

func outputStart(ctx context.Context, log *client.Log) (string, error) {
	var output strings.Builder
	for chunk, err := range log.More(ctx) {
		output.Write(chunk.Data)
		if err != nil || output.Len() >= judgedOutput {
			return output.String(), err
		}
	}
	return output.String(), nil
}
