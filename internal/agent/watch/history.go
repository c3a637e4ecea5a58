package watch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"mayfly.dev/mayfly/internal/system"
)

// stamp tells one state of a file from another. Times are in nanoseconds since 1970.
type stamp struct {
	inode                   uint64
	size, modified, changed int64
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{system.Inode(info), info.Size(), info.ModTime().UnixNano(), changeTime(info)}
}

// sameContent passes over the change time, which a new name, a link or a mode moves too.
func (s stamp) sameContent(other stamp) bool {
	s.changed = other.changed
	return s == other
}

// writer is how a process has a file open.
type writer int

const (
	noWriter writer = iota
	// writesThrough is as a new file is usually written, from its start to its end.
	writesThrough
	appends
	// readsAndWrites is as a database is. A file that is mapped into memory counts too.
	readsAndWrites
)

// history is what the looks so far have shown of a path.
type history struct {
	hints
	// kind is its path with the numbers taken out.
	kind  string
	stamp stamp
	// version changes whenever its content may have. A directory has none.
	version uint64
	// born is when it first came. written is its modification time, and changedAt when it last changed, which for
	// a copy with the original's time is later.
	born, written, changedAt time.Time
	// cameWithRestore means that the job found it there, and restored that it is still as it was then.
	cameWithRestore, restored bool
	fromOtherNode             bool
	// wasWhole means that it has been seen with no writer, and inSeries that it has been part of a save that others follow.
	wasWhole, inSeries bool
	// writtenHere means that the job itself has finished it before.
	writtenHere bool

	// rewrites counts the times that a whole file gave way to other content, savedRewrites is that count at the last snapshot,
	// and grew means that its last change only added to it.
	rewrites, savedRewrites int
	grew                    bool
	// editedInPlace means that it has changed, other than at its end, while it stayed open.
	editedInPlace bool
	// mustCopy means that it has once changed under an upload.
	mustCopy bool

	content
	// writer is how it is open now, and since when. interrupted is how it was open when the job was signalled.
	writer, interrupted writer
	openedAt            time.Time
	// saves counts the saves since then before which it has grown. The last was at lastSave, when it had sizeAtSave.
	saves      int
	lastSave   time.Time
	sizeAtSave int64
	// unsure means that the writer had gone before its descriptor was found.
	unsure bool
	// renamed means that it was put in place by a rename. late means that it has changed since the job was signalled,
	// or in the last moments before it failed.
	renamed, late bool

	turn turn
	// seenIn is the last look that found it. It is nil for a path that has gone, and goneAt says when.
	seenIn *survey
	goneAt time.Time
}

// content is what one version of a file holds.
type content struct {
	format         *format
	cutShort       bool
	text, database bool
	tail           []byte
	unreadable     error
	// target is a link's.
	target string
	// said is read when it is first needed.
	said *said
}

func (h *history) isBorrowed() bool { return h.fromOtherNode && h.restored }

func (h *history) isAppended() bool { return h.grew || h.writer == appends }

// isRepeated reports whether the job has written it more than once in this attempt.
func (h *history) isRepeated() bool { return h.rewrites > 1 || (h.rewrites == 1 && !h.cameWithRestore) }

// remember gives a node its history, and reports whether anything about it is new.
func (s *survey) remember(n *node) (changed bool) {
	h, now := s.histories[n.path], stampOf(n)
	if h == nil || h.seenIn == nil {
		h = s.introduce(n, h)
	}
	isNew, wasOpen := h.seenIn == nil, h.writer != noWriter
	n.history, h.seenIn = h, s
	if n.IsDir() {
		h.renamed = s.renames[n.onDisk] || (h.renamed && now.inode == h.stamp.inode)
		h.stamp = stamp{inode: now.inode}
		return isNew || s.renames[n.onDisk] || n.unsavable != nil
	}
	if s.renames[n.onDisk] && !h.renamed {
		h.renamed, changed = true, true
	}
	if now == h.stamp && !wasOpen && !isNew {
		return changed
	}
	before := *h
	s.examine(n)
	h.stamp = stampOf(n)
	h.version = xxhash.Sum64String(fmt.Sprint(h.stamp, h.target))
	if isNew || !h.stamp.sameContent(before.stamp) {
		s.noteChange(n, &before)
	}
	return true
}

// introduce begins a history, or takes up that of a path which had gone.
func (s *survey) introduce(n *node, earlier *history) *history {
	h := earlier
	if h == nil {
		h = &history{kind: n.path, born: n.ModTime(), cameWithRestore: s.atStart, restored: s.atStart, fromOtherNode: s.atStart && s.borrowed[n.path]}
		if n.parent != nil {
			h.hints = hintsOf(n.Name())
			h.kind = n.parent.kind + "/" + h.shape
		}
		if born := birthTime(n.onDisk); !born.IsZero() && born.Before(h.born) {
			h.born = born
		}
		if h.born.After(s.now.Add(clockSlack)) {
			h.born = s.now
		}
		h.written, h.changedAt = h.born, h.born
	}
	s.histories[n.path] = h
	return h
}

// examine reads what a file that is new, has changed or was open can tell.
func (s *survey) examine(n *node) {
	was := n.content
	n.content = content{}
	if n.isLink() {
		n.target, _ = os.Readlink(n.onDisk) // It has gone, which the next look will show.
	}
	if !n.isFile() {
		return
	}
	file, err := n.open()
	if err != nil {
		if errors.Is(err, fs.ErrPermission) {
			n.unreadable = unreadable(n, err)
		} else {
			s.blurred = true
		}
		return
	}
	defer file.Close()
	isOpen := !s.atStart && hasWriter(file)
	// It may have been written to and closed since the directory was read.
	if info, err := file.Stat(); err == nil && !stampOf(info).sameContent(stampOf(n)) {
		n.FileInfo, isOpen = info, hasWriter(file)
	}
	switch {
	case !isOpen:
		n.writer = noWriter
	case n.writer == noWriter || n.unsure || system.Inode(n) != n.stamp.inode:
		n.writer, n.unsure = writesThrough, false
		n.openedAt, s.opened = n.ModTime(), append(s.opened, n)
		n.saves, n.sizeAtSave = 0, 0
		if !n.wasWhole {
			n.openedAt = n.born
		}
	}
	if stampOf(n).sameContent(n.stamp) && was.unreadable == nil {
		n.content = was
		return
	}
	head := make([]byte, headBytes)
	read, _ := file.ReadAt(head, 0) // A short file has less.
	head = head[:read]
	n.content = content{format: formatOf(n.Name(), head), text: isText(head), database: isSQLite(head), tail: tailOf(file, n.Size())}
	n.cutShort = isTensors(n) && !s.atStart && !n.format.whole(file, n.Size())
	// Without the line break, a counter that goes from 1 to 10 would have grown.
	endedRow := !was.text || bytes.HasSuffix(was.tail, []byte("\n")) || isOpen
	n.grew = system.Inode(n) == n.stamp.inode && n.Size() > n.stamp.size && n.stamp.size > 0 && endedRow &&
		!n.database && !isTensors(n) && bytes.Equal(tailOf(file, n.stamp.size), was.tail)
}

// noteChange is for a file whose content has changed since the look before.
func (s *survey) noteChange(n *node, before *history) {
	n.written, n.changedAt = n.ModTime(), n.ModTime()
	if n.written.After(s.now.Add(clockSlack)) {
		n.written = s.now // It would outrank every later checkpoint.
	}
	if n.changedAt.After(s.now) || n.changedAt.Before(s.lookedAt.Add(-clockSlack)) {
		n.changedAt = s.now
	}
	if s.atStart {
		return
	}
	n.restored, n.renamed = false, s.renames[n.onDisk]
	if n.stamp.inode != before.stamp.inode || before.writer == noWriter {
		n.interrupted = noWriter // This is not what was open at the signal.
	}
	n.late = s.stage > running && s.stage != succeeded
	stayedOpen := before.writer != noWriter && n.writer != noWriter && before.stamp.inode == n.stamp.inode
	if stayedOpen && !n.grew && before.stamp.size > 0 && !isTensors(n) {
		n.editedInPlace = true
	}
	if before.wasWhole && before.writer == noWriter && !before.cutShort && !n.grew {
		n.rewrites++
	}
	// Settings do not change as a job goes on.
	if n.role == roleSettings && n.isRepeated() && !strings.HasPrefix(n.Name(), ".") {
		n.role = roleState
	}
	// A file that is being written through grows too, and is not appended to.
	n.grew = n.grew && (before.writer == noWriter || before.writer == appends || before.grew)
}

// forget drops the histories of the paths that have gone, and reports whether any has just done so. That of a file
// in the last snapshot stays, as its next version may be on the way.
func (s *survey) forget() (changed bool) {
	for name, h := range s.histories {
		if h.seenIn == s {
			continue
		}
		if h.seenIn != nil {
			changed, h.goneAt = true, s.now
		}
		h.seenIn, h.writer = nil, noWriter
		if _, isSaved := s.saved.versions[name]; !isSaved {
			delete(s.histories, name)
			delete(s.finished, name)
		}
	}
	return changed
}

// markTrackers takes the files of an experiment tracker for logs. Its folder shows what it is by what it holds.
func markTrackers(dir *node) {
	isWandB := slices.ContainsFunc(dir.children, func(n *node) bool { return path.Ext(n.Name()) == ".wandb" })
	isMLflow := dir.file("meta.yaml") != nil && slices.ContainsFunc(dir.children, func(n *node) bool { return n.IsDir() && n.Name() == "tags" })
	if !isWandB && !isMLflow {
		for _, child := range filter(dir.children, (*node).IsDir) {
			markTrackers(child)
		}
		return
	}
	for _, n := range flatten(dir) {
		if !isTensors(n) {
			n.role = roleLog
		}
	}
}
