package cli

import (
	"context"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// stagesOf returns options for each job of a file: one, or the stages of a pipeline.
func (a *app) stagesOf(o jobOptions) ([]jobOptions, error) {
	o, err := a.load(o)
	if err != nil {
		return nil, err
	}
	documents := spec.Stages(o.data)
	if len(documents) == 0 {
		return []jobOptions{o}, nil
	}
	if o.flags.ID != "" || len(o.flags.Argv) > 0 {
		return nil, badInput("%s holds several jobs, so it takes neither --id nor a command", o.file)
	}
	var stages []jobOptions
	for _, document := range documents {
		o.data = document
		stages = append(stages, o)
	}
	return stages, nil
}

// startAll is start for every job of a file. None is submitted unless all are valid.
func (a *app) startAll(ctx context.Context, o jobOptions, insist bool) (c *client.Client, ids []string, err error) {
	stages, err := a.stagesOf(o)
	if err != nil {
		return nil, nil, err
	}
	var drafts []draft
	for _, stage := range stages {
		d, err := a.prepare(ctx, stage)
		if err != nil {
			return nil, nil, err
		}
		drafts = append(drafts, d)
	}
	for _, d := range drafts {
		var id string
		if c, id, err = a.startDraft(ctx, d, o.dryRun, insist); err != nil {
			for _, earlier := range ids {
				a.say("%s", a.goesOn(earlier))
			}
			return nil, nil, err
		}
		if !o.dryRun {
			ids = append(ids, id)
		}
	}
	return c, ids, nil
}

// awaitAll follows jobs in turn, up to the first that does not succeed.
func (a *app) awaitAll(ctx context.Context, c *client.Client, ids []string) error {
	for i, id := range ids {
		if err := a.awaitWithOutput(ctx, c, id); err != nil {
			for _, later := range ids[i+1:] {
				a.say("Job %s is submitted too, and runs if those that it waits for succeed. Cancel: %s", later, a.command("cancel %s", later))
			}
			return err
		}
	}
	return nil
}
