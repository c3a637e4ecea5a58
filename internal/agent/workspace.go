package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"mayfly.dev/mayfly/internal/cloudapi"
	"mayfly.dev/mayfly/internal/snapshot"
	"mayfly.dev/mayfly/internal/store"
	"mayfly.dev/mayfly/internal/transfer"
)

// thisMachine is the Machine that the program runs on.
type thisMachine struct {
	access      cloudapi.Access
	disk, links string
}

func (thisMachine) Identity() (bootID, nonce string) {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Only Linux has one; the nonce suffices.
	return strings.TrimSpace(string(text)), rand.Text()
}

func (m thisMachine) Connect(ctx context.Context) (Buckets, error) {
	storage, err := store.NewClient(ctx, m.access)
	return func(name string) transfer.Bucket { return storage.Bucket(name) }, err
}

func (m thisMachine) Workspace(brief Brief) (Workspace, error) {
	w := &workspace{Brief: brief, access: m.access, dirs: newDirectories(m.disk, m.links, brief.Node)}
	if err := w.dirs.reset(); err != nil {
		return nil, fmt.Errorf("make the job's directories: %w", err)
	}
	return w, nil
}

// workspace is a Workspace on the VM's disk.
type workspace struct {
	Brief
	access cloudapi.Access
	dirs   directories

	secrets   map[string]string
	container *container
	output    *output
}

func (w *workspace) Checkpoints() snapshot.Folder {
	return snapshot.Disk{Root: w.dirs.stored(checkpointDir), Staging: filepath.Join(w.dirs.agent, "staging")}
}

func (w *workspace) Open(ctx context.Context, restored string) (Sandbox, error) {
	debug.FreeOSMemory()
	disks := &diskWatch{places: w.places()}
	var err error
	if w.output, err = startOutput(ctx, w, defaultLogLimits, disks); err != nil {
		return nil, err
	}
	variables := w.variables(restored)
	if w.container == nil {
		w.checkSharedMemory()
		return w.watch(ctx, w.host(variables), disks), nil
	}
	if err := openUp(w.dirs.job); err != nil {
		return nil, err
	}
	if err := w.container.open(ctx, w, variables); err != nil {
		return nil, err
	}
	return w.watch(ctx, w.container, disks), nil
}

func (w *workspace) FinishLog() {
	if w.output != nil {
		w.output.finish()
	}
}

func (w *workspace) Publish(ctx context.Context, mover transfer.Mover, prefix string) error {
	return mover.UploadTree(ctx, w.dirs.stored(outputDir), prefix, w.Warn)
}
