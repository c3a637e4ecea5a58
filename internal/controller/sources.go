package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// errRefusedBefore is for a message that has its rejection already.
var errRefusedBefore = errors.New("the message was refused when it was first delivered")

// resolve finds what a job takes from other jobs. Those move on, so a message that is delivered
// again must get the answer that it got at first.
func (c *Controller) resolve(ctx context.Context, j spec.Job, messageID string) (sources protocol.Sources, err error) {
	now := func(id string) bool { return id != "" && !slices.Contains(j.After, id) }
	if !now(j.ResumeFrom) && !slices.ContainsFunc(j.SourceJobs(), now) {
		return sources, nil
	}
	// In this order, as the marker goes only once there is a record. Either holds the first answer.
	for _, name := range []string{protocol.MarkerName(protocol.KeyOf(j.ID)), protocol.RecordName(protocol.KeyOf(j.ID))} {
		if _, err := c.Control.Stat(ctx, name); !errors.Is(err, store.ErrNotFound) {
			return sources, err
		}
	}
	if _, err := c.Control.Stat(ctx, protocol.RejectionName(j.ID, messageID)); err == nil {
		return sources, errRefusedBefore
	} else if !errors.Is(err, store.ErrNotFound) {
		return sources, err
	}
	return c.gather(ctx, j, sources, func(id string) (string, bool) { return id, now(id) })
}

// gather adds what a job takes from some of the jobs that it names. For each, choose says whether, and which job stands for it.
func (c *Controller) gather(ctx context.Context, j spec.Job, known protocol.Sources, choose func(id string) (string, bool)) (sources protocol.Sources, err error) {
	sources = protocol.Sources{Snapshots: known.Snapshots, Ancestors: known.Ancestors, Artifacts: map[string]string{}}
	maps.Copy(sources.Artifacts, known.Artifacts)
	for _, id := range j.SourceJobs() {
		if source, chosen := choose(id); chosen {
			if sources.Artifacts[id], err = c.artifactsOf(ctx, source); err != nil {
				return sources, err
			}
		}
	}
	// Last, so that a job that is refused holds nothing.
	if source, chosen := choose(j.ResumeFrom); chosen {
		record, err := c.upToDate(ctx, source)
		if err != nil {
			return sources, err
		}
		sources.Ancestors = record.AsAncestor()
		sources.Snapshots, sources.Pending, err = c.holdCheckpoints(ctx, record)
		return sources, err
	}
	return sources, nil
}

func refusal(format string, args ...any) error {
	return spec.Problems{{Message: fmt.Sprintf(format, args...)}}
}

func (c *Controller) source(ctx context.Context, key, id string) (job.Record, error) {
	record, err := c.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = refusal("%s: there is no job %q", key, id)
	}
	return record, err
}

func (c *Controller) artifactsOf(ctx context.Context, id string) (string, error) {
	record, err := c.source(ctx, "inputs", id)
	switch {
	case err != nil:
		return "", err
	case !record.State.Final():
		return "", refusal("inputs: job %q has no artifacts yet, as it is still %s; add \"after: [%[1]s]\" to wait for it", id, record.State)
	case record.State != job.Succeeded:
		return "", refusal("inputs: job %q has no artifacts: only a job that succeeded does, and its state is %s", id, record.State)
	case record.Status(c.Deployment.DataBucket, c.Clock.Now()).Artifacts == nil:
		return "", refusal("inputs: the artifacts of job %q have been removed", id)
	case record.IsArray():
		return protocol.TasksAddress(record.Lineage()), nil
	}
	prefix := protocol.ArtifactPrefix(record.ID, len(record.Attempts))
	for _, err := range c.Data.List(ctx, prefix, "") {
		return spec.ObjectURL{Bucket: c.Deployment.DataBucket, Name: prefix}.String(), err
	}
	return "", refusal("inputs: job %q has no artifacts: it left nothing in its output directory, or they have been deleted", id)
}

// holdCheckpoints keeps a job from pruning its newest checkpoints, and returns them. It holds none if the job's last is still to come.
func (c *Controller) holdCheckpoints(ctx context.Context, record job.Record) (kept []protocol.Snapshot, pending bool, err error) {
	if record.Finishing() {
		return nil, true, nil
	}
	candidates, err := record.ToResumeFrom()
	if err != nil {
		return nil, false, err
	}
	for _, candidate := range candidates {
		held, err := snapshot.Hold(ctx, c.Data, candidate)
		switch {
		case err != nil:
			return nil, false, err
		case held:
			kept = append(kept, candidate)
		case len(kept) == 0:
			return nil, false, fmt.Errorf("job %q pruned checkpoint %s before it could be held; the next delivery takes a newer one", record.ID, candidate.Path)
		}
	}
	return kept, false, nil
}

// upToDate returns a job's record with its live report. With its hints lost a record is a sweep behind, and all that it lists may be pruned by now.
func (c *Controller) upToDate(ctx context.Context, id string) (job.Record, error) {
	record, err := c.source(ctx, "resume_from", id)
	node, live := record.LiveNode()
	if err != nil || !live {
		return record, err
	}
	report, _, err := store.ReadJSON[protocol.Report](ctx, c.Data, node.ReportName())
	if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
		return record, err
	}
	return record.Given(report), nil
}
