package watch

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// judgeFiles finds the files that are unfinished, or cannot be saved at all.
func (s *survey) judgeFiles() {
	for _, file := range s.files {
		if file.writer == noWriter && file.interrupted == noWriter && !file.cutShort && file.inCheckpoints() && file.role != roleLog && !file.restored {
			s.stateWritten = latest(s.stateWritten, file.written)
		}
	}
	for _, file := range s.files {
		if file.writer != noWriter && s.stateWritten.After(latest(file.openedAt, file.lastSave)) && file.Size() > file.sizeAtSave {
			file.saves, file.lastSave, file.sizeAtSave = file.saves+1, s.stateWritten, file.Size()
		}
	}
	for _, n := range s.nodes {
		if n.unsavable == nil {
			n.unsavable = flawOf(n)
		}
		switch {
		case n.unsavable != nil:
			s.warn("%v, so it is in no snapshot", n.unsavable)
		case n.isLink() && s.leadsOut(n):
			s.warn("the link %s leads out of the checkpoint and output directories; it is saved, but what it leads to is not", n)
		case n.isFile() && !n.restored:
			n.unfinished = s.judgeFile(n)
		}
		if n.isFile() && n.unfinished == nil && n.writer == noWriter && n.Size() > 0 {
			n.wasWhole, n.writtenHere = true, n.writtenHere || !n.restored
		}
	}
}

func flawOf(n *node) error {
	switch {
	case !utf8.ValidString(n.Name()) && n.parent != nil, !utf8.ValidString(n.target):
		return fmt.Errorf("the name of %s is not UTF-8", n)
	case !n.isFile() && !n.IsDir() && !n.isLink():
		return fmt.Errorf("%s is not a file, a directory or a link", n)
	default:
		return n.unreadable
	}
}

func (s *survey) leadsOut(link *node) bool {
	target, err := filepath.EvalSymlinks(link.onDisk)
	return err == nil && !slices.ContainsFunc([]string{s.Checkpoints, s.Output}, func(dir string) bool {
		dir, err := filepath.EvalSymlinks(dir)
		return err == nil && strings.HasPrefix(target+"/", dir+"/")
	})
}

// judgeFile says why a file is unfinished, if it is.
func (s *survey) judgeFile(n *node) error {
	cutShort := fmt.Errorf("%s is cut short", n)
	mode := n.writer
	if mode == noWriter && s.stage != succeeded && !n.isWhole() {
		mode = n.interrupted // Only its writer's end closed it.
	}
	if n.late && n.writer == noWriter && mode != noWriter && (!s.stateWritten.Before(n.written) || s.isLongOpen(n, mode)) {
		mode = noWriter // The job has dealt with the signal. A result that no save counts on, it may have only flushed.
	}
	switch {
	case mode != noWriter && !s.isLongOpen(n, mode):
		return fmt.Errorf("%s is open for writing", n)
	case n.cutShort:
		return cutShort
	case mode != noWriter:
		s.streams[n.kind] = s.streams[n.kind] || n.saves > 1
		n.toLastLine = n.text && mode != readsAndWrites && !n.editedInPlace
		return nil
	case !n.late:
		return nil
	case n.text && n.holds(endsInHalfARow):
		n.toLastLine = true
		return nil
	case n.format != nil && !n.isWhole() && !n.grew:
		return cutShort
	default:
		return nil
	}
}

// isLongOpen tells a file that a job keeps open as it works, such as a log or a database, from one that it has yet to finish.
func (s *survey) isLongOpen(n *node, mode writer) bool {
	switch {
	case isTensors(n):
		return false
	case mode == appends || n.database || n.editedInPlace || n.role == roleLog:
		return true
	case n.format == jsonFormat && n.holds(endsInHalfARow):
		return true
	case n.format != nil && !n.isWhole():
		return false
	case n.wasWhole && mode == readsAndWrites:
		return true
	case s.isStream(n):
		return true
	case (mode == writesThrough && !n.text) || (isNextResult(n) && !n.wasWhole):
		return false
	case mode == writesThrough && n.Size() > 0 && !n.holds(hasALine):
		return false
	case n.writtenHere:
		// It is being written again, unless the job has begun it anew to keep it open.
		return n.Size() > 0 && s.stateWritten.After(n.openedAt) && s.isStill(n.openedAt, quietTime)
	default:
		isOnlyState := n.inCheckpoints() && !slices.ContainsFunc(s.files, func(o *node) bool { return o != n && o.inCheckpoints() && isState(o) && o.rewrites > 0 })
		// To leave it out is to go back to before it was opened, which will not do once the job has saved.
		return s.stateWritten.After(n.openedAt) || (n.Size() > 0 && (isOnlyState || n.wasWhole) && s.isStill(n.openedAt, quietTime))
	}
}

// isStream reports whether the job adds to an open file and then saves, time after time, so that its saves count on what is there.
// A result that is written beside the saves looks the same for a while, and then is finished.
func (s *survey) isStream(n *node) bool {
	if n.saves > 0 && s.streams[n.kind] {
		return true
	}
	return n.saves > 1 && (s.Commits || s.stage > signalled || s.isStill(n.changedAt, quietTime) || s.isStill(n.openedAt, followTime))
}

// isNextResult reports whether a file was begun after another of its series had been finished.
func isNextResult(n *node) bool {
	return n.hasNumber && slices.ContainsFunc(n.parent.children, func(other *node) bool {
		return other != n && other.shape == n.shape && other.writer == noWriter && other.interrupted == noWriter && !other.written.After(n.born)
	})
}

func hasALine(file io.ReaderAt, size int64) bool {
	lines, _ := wholeLines(file, size) // Unread, it has none.
	return lines > 0
}

// isWhole reports whether its format shows that a file was written to its end.
func (n *node) isWhole() bool {
	if isTensors(n) {
		return !n.cutShort
	}
	return n.format != nil && n.holds(n.format.whole)
}

func (n *node) holds(test func(file io.ReaderAt, size int64) bool) bool {
	file, err := n.open()
	if err != nil {
		return false
	}
	defer file.Close()
	return test(file, n.Size())
}

// isDoubted reports whether a file may have been cut short by the job's end, with nothing to show it.
func (n *node) isDoubted() bool {
	return n.late && n.role == roleState && n.unfinished == nil && !n.renamed && !n.database && !n.toLastLine && !n.isAppended() && !n.isWhole()
}

// isStill reports whether a period has passed since a moment. If not, it notes when a look could find otherwise.
func (s *survey) isStill(since time.Time, period time.Duration) bool {
	due := since.Add(period)
	if !due.After(s.now) {
		return true
	}
	if s.changesAt.IsZero() || due.Before(s.changesAt) {
		s.changesAt = due
	}
	return false
}
