package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/agent/watch"
	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// thisMachine is the Machine that the program runs on.
type thisMachine struct {
	access cloudapi.Access
	site   *Site
	// sharesRoot means that other VMs have their jobs' directories in the same place.
	sharesRoot bool
	gcsfuse    []string
	driver     driver
	headStart  *headStart
}

func (thisMachine) Identity() (bootID, nonce string) {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Only Linux has one; the nonce suffices.
	return strings.TrimSpace(string(text)), rand.Text()
}

func (m thisMachine) Connect(ctx context.Context) (Buckets, error) {
	storage, err := store.NewStreamingClient(ctx, m.access)
	return func(name string) transfer.Bucket { return storage.Bucket(name) }, err
}

func (m thisMachine) Workspace(brief Brief) (Workspace, error) {
	dirs, err := m.directories(brief)
	if err != nil {
		return nil, err
	}
	return m.workspace(brief, dirs)
}

func (m thisMachine) Leave(jobID string) { m.site.leave(jobID) }

func (m thisMachine) workspace(brief Brief, dirs directories) (*workspace, error) {
	w := &workspace{Brief: brief, thisMachine: m, dirs: dirs}
	if len(brief.Restore) > 0 {
		w.dirs.keepPrevious()
	}
	if err := w.dirs.reset(); err != nil {
		return nil, fmt.Errorf("make the job's directories: %w", err)
	}
	return w, nil
}

// workspace is a Workspace on the VM's disk.
type workspace struct {
	Brief
	thisMachine
	dirs directories
	// slots holds the devices of each slot, and devices the job's own.
	slots   []string
	devices string

	watcher      *watch.Watcher
	secrets      map[string]string
	container    *container
	output       *output
	finishLogDir func()
}

func (w *workspace) RestoreTarget(ctx context.Context) snapshot.Target {
	w.headStart.takeSnapshot(ctx, w)
	return snapshot.Reusing{Disk: snapshot.Disk{Root: w.dirs.job}, Previous: w.dirs.previous}
}

func (w *workspace) Watch(freeze func() (thaw func()), commits bool) snapshot.Source {
	w.watcher = watch.New(watch.Options{
		Checkpoints: w.dirs.stored(w.dirs.checkpoints), Output: w.dirs.stored(w.dirs.output), Staging: w.dirs.agent,
		Commits: commits || usesCommits(w.Job, w.dirs.stored(workDir)), Grouped: w.Job.Nodes > 1, Freeze: freeze,
	})
	return w.watcher
}

func (w *workspace) Open(ctx context.Context, start Start) (Sandbox, error) {
	debug.FreeOSMemory()
	disks := &diskWatch{places: w.places()}
	var err error
	if w.output, err = startOutput(ctx, w, defaultLogLimits, disks); err != nil {
		return nil, err
	}
	w.finishLogDir = w.copyLogDir(ctx)
	box, err := w.sandbox(ctx, w.variables(start))
	if err != nil {
		return nil, err
	}
	return w.watch(ctx, box, disks), nil
}

func (w *workspace) sandbox(ctx context.Context, variables map[string]string) (Sandbox, error) {
	if w.container != nil {
		return w.container, w.container.open(ctx, w, variables)
	}
	if w.checkSharedMemory(); w.Devices.Slots > 1 {
		return startKeeper(w.host(variables))
	}
	return w.host(variables), nil
}

func (w *workspace) PrintedAt() time.Time { return w.output.printed.last() }

func (w *workspace) FinishLog() {
	if w.output != nil {
		var copying sync.WaitGroup
		copying.Go(w.finishLogDir)
		w.output.finish()
		copying.Wait()
	}
}

func (w *workspace) Publish(ctx context.Context, mover transfer.Mover, prefix string) error {
	dir := w.dirs.stored(w.dirs.output)
	files, err := transfer.ListTree(dir, w.Warn)
	if err != nil {
		return err
	}
	if w.Job.Checkpoint != "" {
		// The checkpoints may lie in the output directory, with their markers and what a restore brought from other nodes.
		files = slices.DeleteFunc(files, func(file transfer.TreeFile) bool {
			return slices.Contains([]string{snapshot.CommitFile, snapshot.SavedFile}, filepath.Base(file.Path)) ||
				w.watcher.IsBorrowed(filepath.Join(dir, file.Path))
		})
	}
	if _, hurried := ctx.Deadline(); hurried {
		slices.SortStableFunc(files, func(a, b transfer.TreeFile) int { return cmp.Compare(a.Size, b.Size) })
	}
	var usual, displaced []transfer.TreeFile
	for _, file := range files {
		if w.inAnothersPlace(file.Path) {
			displaced = append(displaced, file)
		} else {
			usual = append(usual, file)
		}
	}
	if err = mover.UploadFiles(ctx, dir, usual, prefix, w.Warn); err != nil || displaced == nil {
		return err
	}
	folder := spareFolder(usual, displaced)
	w.Warn(fmt.Sprintf("%q is stored under %s, as that folder is another node's", displaced[0].Path, folder))
	return mover.UploadFiles(ctx, dir, displaced, prefix+folder, w.Warn)
}

// spareFolder is node-0/, unless a displaced file would meet one of the job's own there.
func spareFolder(usual, displaced []transfer.TreeFile) string {
	taken := map[string]bool{}
	for _, file := range usual {
		taken[file.Path] = true
	}
	folder := "node-0/"
	for n := 2; slices.ContainsFunc(displaced, func(file transfer.TreeFile) bool { return taken[folder+file.Path] }); n++ {
		folder = fmt.Sprintf("node-0~%d/", n)
	}
	return folder
}

func (w *workspace) inAnothersPlace(path string) bool {
	for rank := 1; w.Rank == 0 && rank < w.Job.Nodes; rank++ {
		if strings.HasPrefix(path+"/", protocol.NodeFolder(rank)) {
			return true
		}
	}
	return false
}
