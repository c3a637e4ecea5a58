package watch

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"mayfly.dev/mayfly/internal/system"
)

// events is what the kernel tells of the directories. Only it can tell a rename from a write. Where it has no
// watches left, such evidence is lacking and polling finds each change a little later.
type events struct {
	changed   chan struct{}
	inotify   *os.File
	listening sync.Once

	mu sync.Mutex
	// watched holds the inode of each directory by its path, and paths its path by its watch.
	watched map[string]uint64
	paths   map[int32]string
	renamed map[string]bool
	// finishedAt is when a file was last closed or renamed, unless another has been begun, or a look taken, since.
	finishedAt time.Time
	buffer     [16 << 10]byte
}

func newEvents() *events {
	e := &events{changed: make(chan struct{}, 1), watched: map[string]uint64{}, paths: map[int32]string{}, renamed: map[string]bool{}}
	if descriptor, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		e.inotify = os.NewFile(uintptr(descriptor), "inotify")
	}
	return e
}

func (e *events) close() {
	if e.inotify != nil {
		go e.inotify.Close() //nolint:errcheck // It takes the kernel some milliseconds, which the next task need not wait for.
	}
}

// control runs a call on the descriptor, unless there is none or it is closed.
func (e *events) control(call func(descriptor uintptr)) {
	if raw, err := e.inotify.SyscallConn(); err == nil {
		_ = raw.Control(call)
	}
}

func (e *events) watch(dir *node) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watched[dir.onDisk] == system.Inode(dir) {
		return
	}
	e.watched[dir.onDisk] = system.Inode(dir)
	e.control(func(descriptor uintptr) {
		if id, err := unix.InotifyAddWatch(int(descriptor), dir.onDisk, unix.IN_CLOSE_WRITE|unix.IN_CREATE|unix.IN_MOVED_TO); err == nil {
			e.paths[int32(id)] = dir.onDisk
		}
	})
}

// changes yields once something has happened.
func (e *events) changes() <-chan struct{} {
	e.listening.Do(func() { go e.listen() })
	return e.changed
}

func (e *events) listen() {
	if raw, err := e.inotify.SyscallConn(); err == nil {
		_ = raw.Read(func(descriptor uintptr) bool { // It ends when the descriptor is closed.
			e.drain(descriptor)
			return false
		})
	}
}

// drain takes in the events that are waiting.
func (e *events) drain(descriptor uintptr) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		n, err := unix.Read(int(descriptor), e.buffer[:])
		if err != nil || n <= 0 {
			return
		}
		for rest := e.buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			_, _ = binary.Decode(rest, binary.NativeEndian, &event) // The kernel gives whole events.
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:][:event.Len], "\x00")
			rest = rest[unix.SizeofInotifyEvent+event.Len:]
			e.note(event, filepath.Join(e.paths[event.Wd], string(name)))
		}
		select {
		case e.changed <- struct{}{}:
		default:
		}
	}
}

func (e *events) note(event unix.InotifyEvent, path string) {
	if event.Mask&unix.IN_CREATE != 0 {
		e.finishedAt = time.Time{}
	} else if event.Mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0 {
		e.finishedAt = time.Now()
	}
	switch {
	case event.Mask&unix.IN_IGNORED != 0:
		delete(e.watched, e.paths[event.Wd])
		delete(e.paths, event.Wd)
	case event.Mask&unix.IN_MOVED_TO != 0:
		e.renamed[path] = true
	default:
		delete(e.renamed, path) // It has been written since.
	}
}

// renames returns what has been renamed into place since the last call.
func (e *events) renames() map[string]bool {
	e.control(e.drain)
	e.mu.Lock()
	defer e.mu.Unlock()
	renamed := e.renamed
	e.renamed, e.finishedAt = map[string]bool{}, time.Time{}
	return renamed
}

// mayHaveSaved reports whether the job has finished a file that no look has seen, and has not gone on to another.
func (e *events) mayHaveSaved() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.finishedAt.IsZero() && time.Since(e.finishedAt) >= commitSettleTime
}
