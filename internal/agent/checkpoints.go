package agent

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/snapshot"
	"mayfly.dev/mayfly/internal/spec"
)

// savePatience is short: after it the saver starts again, with whichever checkpoint is newest by then.
const savePatience = time.Minute

// keepCheckpoints saves checkpoints as the job finishes them. The function returned saves the last one.
func (t *attempt) keepCheckpoints(ctx context.Context) (finish func(limit time.Duration)) {
	saver := &snapshot.Saver{
		Mover:     t.mover(savePatience),
		Folder:    t.workspace.Checkpoints(),
		Prefix:    func(sequence int) string { return protocol.SnapshotPrefix(t.job.ID, t.order.Attempt, sequence) },
		Warn:      func(message string) { t.warnNow(ctx, message) },
		Disturbed: func() bool { return t.stopping.Load() || t.interrupted.Err() != nil },
		Announce: func(ctx context.Context, kept []protocol.Snapshot) error {
			t.reporter.update(func(r *protocol.Report) { r.Snapshots = kept })
			err := t.reporter.send(ctx)
			if err == nil && t.onSaved != nil && len(kept) > 0 {
				t.onSaved(kept[0])
			}
			return err
		},
		Group: t.group,
	}
	if saver.Mover.Earlier = t.restored.Stored; t.group != nil {
		t.group.Restored = t.restored
	}
	if snapshot.AnyCommitted(t.order.Restore) {
		saver.ExpectCommits()
	}
	saver.SkipExisting()
	atStart := saver.Folder.Commits()

	saving, cancel := context.WithCancel(ctx)
	jobAlive, jobGone := context.WithCancel(saving)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if t.group != nil {
			if !saver.Lead(saving, jobAlive) {
				return
			}
			defer saver.Close(ctx, reportPatience)
		}
		err := saver.Follow(saving, jobAlive)
		// Nothing will resume a command that has succeeded, so its result does not wait for the checkpoint.
		if report, _ := t.reporter.current(); report.Phase != protocol.PhasePublishing {
			saver.Insist(saving, err)
		}
	}()
	return func(limit time.Duration) {
		jobGone()
		defer time.AfterFunc(limit, cancel).Stop()
		<-done
		cancel()
		if t.group == nil || !t.group.Follows {
			t.warnIfNothingSaved(saver.Folder, atStart)
		}
	}
}

// warnNow does not wait for the next report: while nothing can be saved there is none.
func (t *attempt) warnNow(ctx context.Context, message string) {
	report, _ := t.reporter.current()
	if t.reporter.warn(message); !slices.Contains(report.Warnings, clip(message)) {
		t.reporter.post(ctx, func(*protocol.Report) {})
	}
}

// tidyEarlierAttempts works beside the job, until it is done or the function returned is called.
// Left to the controller, which tidies at the end, a long job's storage would grow with each preemption.
func (t *attempt) tidyEarlierAttempts(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	if t.order.Attempt > 1 && t.assignment.Rank == 0 {
		go func() {
			if err := snapshot.Tidy(ctx, t.bucket, t.job.ID, t.order.Attempt-1, t.order.Kept()); err != nil && ctx.Err() == nil {
				t.Log.Warn("earlier attempts not tidied", "error", err)
			}
		}()
	}
	return cancel
}

// warnIfNothingSaved catches a job that writes checkpoints and believes them safe.
func (t *attempt) warnIfNothingSaved(folder snapshot.Folder, atStart []snapshot.Commit) {
	report, _ := t.reporter.current()
	if len(report.Snapshots) > 0 || folder.Empty() {
		return
	}
	commits := folder.Commits()
	isNew := func(c snapshot.Commit) bool {
		return !slices.ContainsFunc(atStart, func(old snapshot.Commit) bool { return old.Marker == c.Marker })
	}
	if report.Restored != "" && !slices.ContainsFunc(commits, isNew) {
		return
	}
	cause := ""
	if len(commits) > 0 {
		switch newest := commits[len(commits)-1]; {
		case newest.Quiet:
			cause = "its layout is unknown, and it did not hold still for long enough while the job ran; "
		case newest.Unfinished != "":
			cause = fmt.Sprintf("%q is unfinished, as %s; ", newest.Path, newest.Unfinished)
		default:
			return // The saver has said why.
		}
	}
	t.reporter.warn("nothing in MAYFLY_CHECKPOINT_DIR was saved: " + cause + "create " + snapshot.CommitFile + " in each finished checkpoint's directory")
}

// maxScript bounds a file that is searched for the commit file's name.
const maxScript = 1 << 20

// usesCommits reports whether the job's commands, or the scripts that they name, speak of the commit file.
// Until its first commit, nothing else tells such a job from one that leaves its checkpoints to be recognised.
func usesCommits(job spec.Job, workdir string) bool {
	text := strings.Join(slices.Concat([]string{job.Setup.Script, job.Run.Script}, job.Setup.Argv, job.Run.Argv), " ")
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"';&|()`, r) })
	return strings.Contains(text, snapshot.CommitFile) || slices.ContainsFunc(words, func(word string) bool {
		path := filepath.Join(workdir, word)
		if info, err := os.Stat(path); err != nil || !filepath.IsLocal(word) || !info.Mode().IsRegular() || info.Size() > maxScript {
			return false
		}
		script, _ := os.ReadFile(path) // What cannot be read cannot be run.
		return bytes.Contains(script, []byte(snapshot.CommitFile))
	})
}
