package agent

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// headStart is what a successor fetches while its predecessor saves. It lies in a directory of the agent's own, as on
// the local cloud the predecessor still has the job's. Whatever goes wrong with it, the attempt fetches as usual.
type headStart struct {
	// dirs is laid out like a job's. It is unset if there was no head start.
	dirs directories

	// files yields whether the workdir and the inputs have arrived, and fetched is their size.
	files   chan error
	fetched atomic.Int64
	pulling sync.WaitGroup

	// prefix is the snapshot that is being fetched. restored is closed when that is over.
	prefix      string
	stopRestore context.CancelFunc
	restored    chan struct{}

	// Only the first to ask gets each. The tasks of a lane ask side by side.
	filesTaken, snapshotTaken atomic.Bool
}

// fetchAhead is for the order to stand by.
func (a *agent) fetchAhead(order protocol.Order) {
	machine, can := a.Machine.(thisMachine)
	if !can || machine.headStart.dirs.job != "" {
		return
	}
	t := &attempt{agent: a, order: order, job: a.assignment.Job, assignment: a.assignment, reporter: a.reporter, interrupted: a.interrupted}
	restorer := snapshot.Restorer{Mover: t.mover(fetchPatience), Rank: a.assignment.Rank, Nodes: t.job.Nodes}
	machine.headStart.begin(a.interrupted, machine, t.brief(), restorer)
}

func (h *headStart) begin(ctx context.Context, m thisMachine, brief Brief, restorer snapshot.Restorer) {
	h.dirs = m.layOut(brief, filepath.Join(m.site.own(), "ahead", "job"), "ahead")
	if err := h.dirs.reset(); err != nil {
		slog.Warn("nothing is fetched ahead", "error", err)
		return
	}
	brief.Fetched = func(bytes int64) { h.fetched.Add(bytes) }
	brief.PinImage = func(context.Context, protocol.Image) error { return nil } // The attempt does that.
	w := &workspace{Brief: brief, thisMachine: m, dirs: h.dirs}
	h.pulling.Go(func() { _ = w.pullImage(ctx) }) // The attempt meets the same error, and reports it.
	h.files = make(chan error, 1)
	go func() {
		err := w.fetchFiles(ctx)
		slog.Info("fetched ahead", "bytes", h.fetched.Load(), "error", err)
		h.files <- err
	}()

	candidates := snapshot.Restorable(brief.Restore)
	if len(candidates) == 0 {
		return
	}
	restoring, stop := context.WithCancel(ctx)
	h.prefix, h.stopRestore, h.restored = candidates[0].Prefix, stop, make(chan struct{})
	restorer.Target, restorer.WithoutOutput = snapshot.Disk{Root: h.dirs.job}, !isOwn(candidates[0].Prefix, brief.JobID)
	go func() {
		defer close(h.restored)
		_, err := restorer.Restore(restoring, candidates[0])
		slog.Info("fetched ahead", "checkpoint", candidates[0].Path, "error", err)
	}()
}

// takeFiles waits for the workdir and the inputs, and reports whether they are now in a workspace.
func (h *headStart) takeFiles(ctx context.Context, w *workspace) bool {
	if h.files == nil || h.filesTaken.Swap(true) {
		return false
	}
	from, to := h.dirs.stored(workDir), w.dirs.stored(workDir)
	select {
	case err := <-h.files:
		if err == nil && os.Remove(to) == nil {
			if os.Rename(from, to) == nil {
				w.Fetched(h.fetched.Load())
				return true
			}
			_ = os.Mkdir(to, 0o777) // The fetch reports what is wrong.
		}
		_ = RemoveTree(from) // It only takes room.
	case <-ctx.Done():
	}
	return false
}

// takeSnapshot moves what has arrived of a snapshot to where a workspace's restore looks for files that it need not
// download. It waits for the rest only if that is the very snapshot to be restored.
func (h *headStart) takeSnapshot(ctx context.Context, w *workspace) {
	if h.restored == nil || h.snapshotTaken.Swap(true) {
		return
	}
	defer context.AfterFunc(ctx, h.stopRestore)()
	if len(w.Restore) == 0 || w.Restore[0].Prefix != h.prefix {
		h.stopRestore()
	}
	<-h.restored
	_ = os.MkdirAll(w.dirs.previous, 0o700) // Without it all is downloaded.
	for _, name := range []string{checkpointDir, outputDir} {
		if os.Rename(h.dirs.stored(name), filepath.Join(w.dirs.previous, name)) != nil {
			_ = RemoveTree(h.dirs.stored(name)) // It only takes room.
		}
	}
}
