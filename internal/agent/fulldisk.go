package agent

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

const (
	// reserveBytes is kept from the job, and given up once it is gone: saving its last checkpoint needs a directory.
	reserveBytes = 4 << 20
	// A file system is full with less than this free, or less than a hundredth of a small one.
	leastFreeBytes  = 64 << 20
	leastFreeInodes = 16
	diskPoll        = time.Second
	// fullMemory is how long a full disk explains a failure. A failing program often removes what it was writing.
	fullMemory = time.Minute
	// outputLag is given to a failed command's last words, which may still be in the pipe.
	outputLag = 50 * time.Millisecond

	sharedMemoryDir = "/dev/shm"
)

var noSpaceText = []byte("No space left on device")

// place is somewhere that jobs write, and how to have more room there.
type place struct{ path, advice string }

func (w *workspace) places() []place {
	places := []place{{w.dirs.job, "raise the job's disk"}}
	if w.container != nil {
		return places // Its own files are on the same disk.
	}
	const elsewhere = "write under $TMPDIR or the working directory, which have the job's disk"
	return append(places, place{os.Getenv("HOME"), elsewhere}, place{"/tmp", elsewhere}, place{sharedMemoryDir, "raise the job's shm_size"})
}

// diskWatch notices a full disk, which else shows as whatever happened to write next.
type diskWatch struct {
	places []place

	mu sync.Mutex
	// full is the place last found full. complainedAt is when the output last spoke of one.
	full                 place
	fullAt, complainedAt time.Time
}

func isFull(path string) bool {
	space, err := system.SpaceAt(path)
	if err != nil || space.Bytes == 0 {
		return false
	}
	return space.FreeBytes < min(leastFreeBytes, space.Bytes/100) || (space.Inodes > 0 && space.FreeInodes < leastFreeInodes)
}

func (d *diskWatch) look() {
	for _, p := range d.places {
		if isFull(p.path) {
			d.mu.Lock()
			d.full, d.fullAt = p, time.Now()
			d.mu.Unlock()
			return
		}
	}
}

// Write is shown the job's output.
func (d *diskWatch) Write(output []byte) (int, error) {
	if bytes.Contains(output, noSpaceText) {
		d.mu.Lock()
		d.complainedAt = time.Now()
		d.mu.Unlock()
	}
	return len(output), nil
}

// finding says which disk is full or just was, if any.
func (d *diskWatch) finding() string {
	d.look()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case time.Since(d.fullAt) < fullMemory:
		return fmt.Sprintf("the disk is full at %s; %s", d.full.path, d.full.advice)
	case time.Since(d.complainedAt) < fullMemory:
		return fmt.Sprintf("its output says that a disk was full; if that is the one at %s, %s", d.places[0].path, d.places[0].advice)
	default:
		return ""
	}
}

// watched is a sandbox whose commands' exits tell of a full disk.
type watched struct {
	Sandbox
	disks   *diskWatch
	warn    func(string)
	reserve string
	stop    context.CancelFunc
}

func (w *workspace) watch(ctx context.Context, box Sandbox, disks *diskWatch) Sandbox {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for gax.Sleep(ctx, diskPoll) == nil {
			disks.look()
		}
	}()
	reserve := filepath.Join(w.dirs.agent, "reserve")
	_ = os.WriteFile(reserve, make([]byte, reserveBytes), 0o600) // On a disk that is full already, what fitted must do.
	return watched{Sandbox: box, disks: disks, warn: w.Warn, reserve: reserve, stop: stop}
}

func (w watched) Start(command spec.Command) (<-chan Exit, error) {
	exited, err := w.Sandbox.Start(command)
	if err != nil {
		return nil, err
	}
	explained := make(chan Exit, 1)
	go func() {
		exit := <-exited
		if exit.Code != 0 {
			time.Sleep(outputLag)
		}
		if finding := w.disks.finding(); finding != "" && exit.Code != 0 {
			exit.How += ", and " + finding
		} else if finding != "" {
			w.warn("a command exited 0, but " + finding)
		}
		explained <- exit
	}()
	return explained, nil
}

func (w watched) Close() {
	w.Sandbox.Close()
	w.stop()
	_ = os.Remove(w.reserve) // It may never have been created.
}

// checkSharedMemory is for a job without a container, whose /dev/shm the boot script sizes.
func (w *workspace) checkSharedMemory() {
	space, err := system.SpaceAt(sharedMemoryDir)
	if has := spec.Size(space.Bytes >> 30); w.Job.ShmSize > 0 && (err != nil || has < w.Job.ShmSize) {
		w.Warn(fmt.Sprintf("shm_size is %s, but %s holds %s; a VM image from an earlier release, or a local VM, can size it only for a job with an image", w.Job.ShmSize, sharedMemoryDir, has))
	}
}
