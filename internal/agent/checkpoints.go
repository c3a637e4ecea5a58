package agent

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/snapshot"
	"mayfly.dev/mayfly/internal/transfer"
)

// savePatience is short: after it the saver starts again, with whichever checkpoint is newest by then.
const savePatience = time.Minute

// keepCheckpoints saves checkpoints as the job commits them. The function returned saves the last one.
func (t *attempt) keepCheckpoints(ctx context.Context) (finish func(limit time.Duration)) {
	saver := &snapshot.Saver{
		Mover:  transfer.Mover{Bucket: t.bucket, Patience: savePatience},
		Folder: t.workspace.Checkpoints(),
		Prefix: func(sequence int) string { return protocol.SnapshotPrefix(t.job.ID, t.order.Attempt, sequence) },
		Warn:   t.reporter.warn,
		Announce: func(ctx context.Context, kept []protocol.Snapshot) error {
			t.reporter.update(func(r *protocol.Report) { r.Snapshots = kept })
			return t.reporter.send(ctx)
		},
	}
	saver.SkipExisting()

	ctx, cancel := context.WithCancel(ctx)
	jobAlive, jobGone := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		saver.Follow(ctx, jobAlive)
	}()
	return func(limit time.Duration) {
		jobGone()
		defer time.AfterFunc(limit, cancel).Stop()
		<-done
		cancel()
		t.warnIfNeverCommitted(saver.Folder)
	}
}

// warnIfNeverCommitted catches a job that writes checkpoints and believes them safe.
func (t *attempt) warnIfNeverCommitted(folder snapshot.Folder) {
	report, _ := t.reporter.current()
	if len(report.Snapshots) == 0 && report.Restored == "" && !folder.Empty() && len(folder.Commits()) == 0 {
		t.reporter.warn("nothing in MAYFLY_CHECKPOINT_DIR was saved: create " + snapshot.CommitFile + " in each finished checkpoint's directory")
	}
}
