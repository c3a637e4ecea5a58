// Package sources finds what a job takes from other jobs, by its after, inputs and resume_from, and keeps that from being removed.
package sources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Finder serves one deployment.
type Finder struct {
	Records records.Reader
	Janitor retention.Janitor
	Now     func() time.Time
}

// ErrRefusedBefore is for a message that has its rejection already.
var ErrRefusedBefore = errors.New("the message was refused when it was first delivered")

// Resolve finds what a job takes from other jobs. Those move on, so a message that is delivered
// again must get the answer that it got at first.
func (f Finder) Resolve(ctx context.Context, j spec.Job, messageID string) (sources protocol.Sources, err error) {
	now := func(id string) bool { return id != "" && !slices.Contains(j.After, id) }
	if !now(j.ResumeFrom) && !slices.ContainsFunc(j.SourceJobs(), now) {
		return sources, nil
	}
	// In this order, as the marker goes only once there is a record. Either holds the first answer.
	for _, name := range []string{protocol.MarkerName(protocol.KeyOf(j.ID)), protocol.RecordName(protocol.KeyOf(j.ID))} {
		if _, err := f.Records.Control.Stat(ctx, name); !errors.Is(err, store.ErrNotFound) {
			return sources, err
		}
	}
	if _, err := f.Records.Control.Stat(ctx, protocol.RejectionName(j.ID, messageID)); err == nil {
		return sources, ErrRefusedBefore
	} else if !errors.Is(err, store.ErrNotFound) {
		return sources, err
	}
	return f.gather(ctx, j, sources, func(id string) (string, bool) { return id, now(id) })
}

// gather adds what a job takes from some of the jobs that it names. For each, choose says whether, and which job stands for it.
func (f Finder) gather(ctx context.Context, j spec.Job, known protocol.Sources, choose func(id string) (string, bool)) (sources protocol.Sources, err error) {
	sources = protocol.Sources{Snapshots: known.Snapshots, Ancestors: known.Ancestors, Artifacts: map[string]string{}}
	maps.Copy(sources.Artifacts, known.Artifacts)
	for _, id := range j.SourceJobs() {
		if source, chosen := choose(id); chosen {
			if sources.Artifacts[id], err = f.artifactsOf(ctx, source); err != nil {
				return sources, err
			}
		}
	}
	// Last, so that a job that is refused holds nothing.
	if source, chosen := choose(j.ResumeFrom); chosen {
		record, err := f.upToDate(ctx, source)
		if err != nil {
			return sources, err
		}
		sources.Ancestors = record.AsAncestor()
		sources.Snapshots, sources.Pending, err = f.holdCheckpoints(ctx, record)
		return sources, err
	}
	return sources, nil
}

func (f Finder) source(ctx context.Context, key, id string) (records.Record, error) {
	record, err := f.Records.Find(ctx, id, f.Now())
	if errors.Is(err, store.ErrNotFound) {
		err = spec.Problemf("%s: there is no job %q", key, id)
	}
	return record, err
}

func (f Finder) artifactsOf(ctx context.Context, id string) (string, error) {
	record, err := f.source(ctx, "inputs", id)
	if err != nil {
		return "", err
	}
	status := record.Status(f.Janitor.DataBucket, f.Now())
	switch {
	case !status.State.Final():
		return "", spec.Problemf("inputs: job %q has no artifacts yet, as it is still %s; add \"after: [%[1]s]\" to wait for it", id, status.State)
	case status.State != job.Succeeded:
		return "", spec.Problemf("inputs: job %q has no artifacts: only a job that succeeded does, and its state is %s", id, status.State)
	case status.Artifacts == nil:
		return "", spec.Problemf("inputs: the artifacts of job %q have been removed", id)
	}
	if parent, isArray := record.(*array.Record); isArray {
		return protocol.TasksAddress(parent.Lineage()), nil
	}
	for _, err := range f.Records.Data.List(ctx, protocol.ArtifactPrefix(status.ID, len(status.Attempts)), "") {
		return *status.Artifacts, err
	}
	return "", spec.Problemf("inputs: job %q has no artifacts: it left nothing in its output directory, or they have been deleted", id)
}

// holdCheckpoints keeps a job from pruning its newest checkpoints, and returns them. It holds none if the job's last is still to come.
func (f Finder) holdCheckpoints(ctx context.Context, record *job.Base) (kept []protocol.Snapshot, pending bool, err error) {
	if record.Finishing() {
		return nil, true, nil
	}
	candidates, err := record.ToResumeFrom()
	if err != nil {
		return nil, false, err
	}
	for _, candidate := range candidates {
		held, err := snapshot.Hold(ctx, f.Records.Data, candidate)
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

// upToDate returns a job's record with its live report. With its hints lost a record is a sweep behind, and all that it
// lists may be pruned by now.
func (f Finder) upToDate(ctx context.Context, id string) (*job.Base, error) {
	found, err := f.source(ctx, "resume_from", id)
	if err != nil {
		return nil, err
	}
	record, hasVMs := found.(*job.Record)
	if !hasVMs {
		return found.Common(), nil
	}
	node, live := record.LiveNode()
	if !live {
		return &record.Base, nil
	}
	report, _, err := store.ReadJSON[protocol.Report](ctx, f.Records.Data, node.ReportName())
	if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
		return nil, err
	}
	return new(record.Given(report).Base), nil
}
