package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// fetchPatience is how long anything that the job needs is tried again.
const fetchPatience = 10 * time.Minute

// prepare gathers all that the job needs, side by side, as the GPUs bill meanwhile.
func (t *attempt) prepare(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if t.workspace, err = t.newWorkspace(t.brief()); err != nil {
		return err
	}
	group, fetching := errgroup.WithContext(ctx)
	group.Go(func() error { return t.restore(fetching) })
	group.Go(func() error {
		began := time.Now()
		defer t.reporter.update(func(r *protocol.Report) { r.Start.Fetch, r.Start.InputBytes = since(began), t.fetched.Load() })
		return t.workspace.Fetch(fetching)
	})
	if err = group.Wait(); err == nil {
		err = t.settle()
	}
	if err == nil {
		t.addresses, err = t.meetInTime(ctx, "ready", t.instance.Address)
	}
	return blameDisk(err)
}

// settle gives the job its directories and, if it goes on from a checkpoint, its resume_args.
func (t *attempt) settle() error {
	resumeFrom, err := t.workspace.Settle(t.restored)
	if err != nil || t.restored.Resume == "" {
		return err
	}
	if t.job.Run, err = t.job.Resumed(resumeFrom); err != nil {
		return unmet("resume_args: %v", err)
	}
	return nil
}

func (t *attempt) brief() Brief {
	brief := Brief{
		Assignment: t.assignment, Instance: t.instance, Buckets: t.buckets, Slot: t.slot,
		LogPrefix:   protocol.LogPrefix(t.job.ID, t.order.Attempt, t.assignment.Rank),
		Interrupted: t.interrupted.Done(), ShuttingDown: t.Shutdown.Done(),
		Warn: t.reporter.warn, Hide: t.reporter.hide, Fetched: func(bytes int64) { t.fetched.Add(bytes) },
		PinImage: func(ctx context.Context, image protocol.Image) error {
			t.reporter.update(func(r *protocol.Report) { r.Image = image })
			return t.reporter.send(ctx)
		},
	}
	brief.Order = t.order
	return brief
}

// restore brings back the newest snapshot that proves whole on every node.
func (t *attempt) restore(ctx context.Context) error {
	began := time.Now()
	restorer := snapshot.Restorer{Mover: t.mover(fetchPatience), Target: t.workspace.RestoreTarget(ctx), Rank: t.assignment.Rank, Nodes: t.job.Nodes}
	for i, candidate := range snapshot.Restorable(t.order.Restore) {
		//mutant:restore-output
		restorer.WithoutOutput = !isOwn(candidate.Prefix, t.job.ID)
		restored, err := restorer.Restore(ctx, candidate)
		if errors.Is(err, snapshot.ErrDamaged) {
			t.reporter.warn(err.Error() + "; falling back")
		} else if err != nil {
			return fmt.Errorf("restore checkpoint %s: %w", candidate.Name(), err)
		}
		whole, err := t.meetInTime(ctx, fmt.Sprint("restore-", i), fmt.Sprint(err == nil))
		if err != nil {
			return err
		}
		if !slices.Contains(whole, "false") {
			t.restored = restored
			t.reporter.update(func(r *protocol.Report) {
				r.Restored, r.RestoredFrom, r.Start.Restore = candidate.Name(), candidate, since(began)
			})
			return nil
		}
		if err := restorer.Target.Clear(); err != nil {
			return err
		}
	}
	if t.job.ResumeFrom != "" {
		// Starting from nothing would be another job than the one asked for.
		return unmet("resume_from: no checkpoint of job %q could be restored", t.job.ResumeFrom)
	}
	return nil
}

// isOwn tells a snapshot of a job, or of one that it is a retry of, from one that resume_from names.
func isOwn(prefix, id string) bool {
	original, _, _ := strings.Cut(id, ".")
	dir := strings.TrimSuffix(protocol.JobSnapshotPrefix(original), "/")
	return strings.HasPrefix(prefix, dir+"/") || strings.HasPrefix(prefix, dir+".")
}
