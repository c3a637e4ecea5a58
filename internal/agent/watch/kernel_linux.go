package watch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

func linkCount(info fs.FileInfo) uint64 {
	return uint64(info.Sys().(*syscall.Stat_t).Nlink) //nolint:unconvert // It is narrower on Arm.
}

// birthTime is zero where the file system does not keep it.
func birthTime(path string) time.Time {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}

// hasWriter asks for a read lease, which the kernel refuses while any process, in any container, has the
// file open or mapped for writing. Only the file's owner and root may ask; others learn nothing.
func hasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // Closing the file ends it too.
	}
	return errors.Is(err, unix.EAGAIN)
}

// findWriters learns how files that have a writer are open, from the descriptors of processes. It asks those that
// have had files open before, and all the rest only if it must.
func (w *Watcher) findWriters(files []*node) {
	for _, file := range files {
		if file.writer = noWriter; isTensors(file) {
			file.writer = writesThrough // It is unfinished however it is open.
		}
	}
	isUnknown := func(n *node) bool { return n.writer == noWriter }
	w.writers = filter(w.writers, func(process string) bool { return askProcess(process, filter(files, isUnknown)) == nil })
	if unknown := filter(files, isUnknown); unknown != nil {
		processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is well formed.
		for _, process := range processes {
			_ = askProcess(process, unknown) // It may have exited.
			if left := filter(unknown, isUnknown); len(left) < len(unknown) {
				w.writers, unknown = append(w.writers, process), left
			}
		}
	}
	for _, file := range filter(files, isUnknown) {
		file.writer = unseenWriter(file)
	}
}

func askProcess(process string, files []*node) error {
	if len(files) == 0 {
		return nil
	}
	descriptors, err := os.ReadDir(process + "/fd")
	for _, descriptor := range descriptors {
		// The name first: to stat a file on another machine's disk can take long.
		link := process + "/fd/" + descriptor.Name()
		target, _ := os.Readlink(link)
		for _, file := range files {
			if file.Name() != filepath.Base(target) {
				continue
			}
			if info, err := os.Stat(link); err == nil && os.SameFile(info, file.FileInfo) {
				file.writer = max(file.writer, writerAt(link))
			}
		}
	}
	return err
}

// unseenWriter is for a file that has been closed since, or that is only mapped into memory.
func unseenWriter(n *node) writer {
	file, err := n.open()
	if err != nil {
		return writesThrough
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && hasWriter(file) && stampOf(info).sameContent(n.stamp) && !n.text {
		return readsAndWrites
	}
	if n.grew {
		return appends
	}
	n.unsure = true
	return writesThrough
}

var openFlags = regexp.MustCompile(`(?m)^flags:\s*([0-7]+)`)

func writerAt(descriptor string) writer {
	text, _ := os.ReadFile(strings.Replace(descriptor, "/fd/", "/fdinfo/", 1)) // It may have just been closed.
	found := openFlags.FindSubmatch(text)
	if found == nil {
		return noWriter
	}
	switch flags, _ := strconv.ParseInt(string(found[1]), 8, 64); { // The pattern admits only octal digits.
	case flags&unix.O_ACCMODE == unix.O_RDONLY:
		return noWriter
	case flags&unix.O_APPEND != 0:
		return appends
	case flags&unix.O_ACCMODE == unix.O_RDWR:
		return readsAndWrites
	default:
		return writesThrough
	}
}
