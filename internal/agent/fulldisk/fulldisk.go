// Package fulldisk explains a failure by a full disk, which else shows as an error of whatever happened to write next.
package fulldisk

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/agent/sandbox"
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
	// outputLag is given to a failed command's last lines, which may still be in the pipe.
	outputLag = 50 * time.Millisecond

	sharedMemoryDir = "/dev/shm"
)

var noSpaceText = []byte("No space left on device")

// place is somewhere that jobs write, and how to have more room there.
type place struct{ path, advice string }

// NewDetector watches the disk of a job's directory and, without a container, the other places where jobs write.
func NewDetector(jobDir string, inContainer bool) *Detector {
	places := []place{{jobDir, "raise the job's disk"}}
	if inContainer {
		return &Detector{places: places} // A container's own files are on the job's disk.
	}
	const elsewhere = "write under $TMPDIR or the working directory, which have the job's disk"
	return &Detector{places: append(places,
		place{os.Getenv("HOME"), elsewhere}, place{"/tmp", elsewhere}, place{sharedMemoryDir, "raise the job's shm_size"},
	)}
}

// Detector notices a full disk, by looking at the free space and at the job's output.
type Detector struct {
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
	lacksInodes := space.Inodes > 0 && space.FreeInodes < leastFreeInodes
	return lacksInodes || space.FreeBytes < min(leastFreeBytes, space.Bytes/100)
}

func (d *Detector) look() {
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
func (d *Detector) Write(output []byte) (int, error) {
	if bytes.Contains(output, noSpaceText) {
		d.mu.Lock()
		d.complainedAt = time.Now()
		d.mu.Unlock()
	}
	return len(output), nil
}

// finding says which disk is full or just was, if any.
func (d *Detector) finding() string {
	d.look()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case time.Since(d.fullAt) < fullMemory:
		return fmt.Sprintf("the disk is full at %s; %s", d.full.path, d.full.advice)
	case time.Since(d.complainedAt) < fullMemory:
		return fmt.Sprintf("its output says that a disk was full; if that is the one at %s, %s",
			d.places[0].path, d.places[0].advice)
	default:
		return ""
	}
}

// watched is a sandbox whose commands' exits tell of a full disk.
type watched struct {
	sandbox.Sandbox
	disks   *Detector
	warn    func(string)
	reserve string
	stop    context.CancelFunc
}

// Wrap returns a sandbox whose commands' exits tell of a full disk. Until it is closed it keeps a little room in scratch.
func (d *Detector) Wrap(ctx context.Context, box sandbox.Sandbox, scratch string, warn func(string)) sandbox.Sandbox {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for gax.Sleep(ctx, diskPoll) == nil {
			d.look()
		}
	}()
	reserve := filepath.Join(scratch, "reserve")
	// On a disk that is full already, what fitted must do.
	_ = os.WriteFile(reserve, make([]byte, reserveBytes), 0o600)
	return watched{Sandbox: box, disks: d, warn: warn, reserve: reserve, stop: stop}
}

func (w watched) Start(command spec.Command) (<-chan sandbox.Exit, error) {
	exited, err := w.Sandbox.Start(command)
	if err != nil {
		return nil, err
	}
	explained := make(chan sandbox.Exit, 1)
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

// CheckSharedMemory warns a job without a container if /dev/shm, which the boot script sizes, is smaller than it asked.
func CheckSharedMemory(wanted spec.Size, warn func(string)) {
	space, err := system.SpaceAt(sharedMemoryDir)
	has := spec.Size(space.Bytes >> 30)
	if wanted > 0 && (err != nil || has < wanted) {
		warn(fmt.Sprintf("shm_size is %s, but %s holds %s; a VM image from an earlier release, or a local VM, "+
			"can size it only for a job with an image", wanted, sharedMemoryDir, has))
	}
}
