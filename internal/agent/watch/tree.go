package watch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/system"
)

// node is a file, a directory or a link, as one look found it.
type node struct {
	fs.FileInfo
	*history
	// path is the one in a snapshot, and onDisk the one here.
	path, onDisk string
	parent       *node
	children     []*node
	// isOutput means that it is in the output directory, and that this is not the checkpoint directory too.
	isOutput bool

	// The rest is what the look makes of it.

	// unfinished says why a file is left out, for now. unsavable says why it, or what is in a directory, is left out for good.
	unfinished, unsavable error
	// toLastLine means that only its whole lines count.
	toLastLine bool
	// save is the directory or the step that it belongs to, if any.
	save *save
}

// readTree follows no link below the root. The job is adding and removing files all the while, so what has gone is passed over.
// It tells entering of each directory before it is listed, and leaves out one for which that returns false.
func readTree(root, name string, entering func(dir *node) bool) *node {
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() {
		return nil
	}
	top := &node{FileInfo: info, path: name, onDisk: root}
	entering(top)
	top.readChildren(entering)
	return top
}

func (n *node) readChildren(entering func(dir *node) bool) {
	entries, err := os.ReadDir(n.onDisk)
	if !errors.Is(err, fs.ErrNotExist) {
		n.unsavable = unreadable(n, err)
	}
	for _, entry := range entries {
		if entry.Name() == snapshot.SavedFile {
			continue // It is the agent's, and a restore makes it anew.
		}
		info, err := entry.Info()
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				n.unsavable = unreadable(n, err)
			}
			continue
		}
		child := &node{FileInfo: info, path: n.path + "/" + entry.Name(), onDisk: filepath.Join(n.onDisk, entry.Name()), parent: n, isOutput: n.isOutput}
		if child.IsDir() {
			if !entering(child) {
				continue
			}
			child.readChildren(entering)
		}
		n.children = append(n.children, child)
	}
}

func unreadable(n *node, err error) error {
	if onDisk, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s cannot be read: %w", n, onDisk.Err)
	}
	return err
}

// relative is its path in the checkpoint directory or the output directory.
func (n *node) relative() string {
	_, rest, _ := strings.Cut(n.path, "/")
	return cmp.Or(rest, ".")
}

// String names it for the job's owner.
func (n *node) String() string {
	if n.inCheckpoints() {
		return strconv.Quote(n.relative())
	}
	return strconv.Quote(n.relative()) + " in the output directory"
}

func (n *node) inCheckpoints() bool { return strings.HasPrefix(n.path, snapshot.CheckpointDir) }

func (n *node) isFile() bool { return n.Mode().IsRegular() }

func (n *node) isLink() bool { return n.Mode().Type() == fs.ModeSymlink }

// file returns the regular file of that name in a directory, or nil.
func (n *node) file(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.isFile() && c.Name() == name }); i >= 0 {
		return n.children[i]
	}
	return nil
}

// files returns the regular files of a directory that match any of the patterns.
func (n *node) files(patterns ...string) []*node {
	return filter(n.children, func(c *node) bool {
		return c.isFile() && slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, c.Name()) // The patterns are constants.
			return matches
		})
	})
}

// flatten lists nodes and all that is under them, parents first.
func flatten(nodes ...*node) []*node {
	var found []*node
	var add func(n *node)
	add = func(n *node) {
		found = append(found, n)
		for _, child := range n.children {
			add(child)
		}
	}
	for _, n := range nodes {
		add(n)
	}
	return found
}

// open neither waits on a FIFO nor follows a link, should one have taken the file's place.
func (n *node) open() (*os.File, error) {
	return os.OpenFile(n.onDisk, os.O_RDONLY|system.NoWaitNoFollow, 0)
}

// head reads up to limit bytes.
func (n *node) head(limit int64) ([]byte, error) {
	file, err := n.open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// lastWritten is when the newest of some files was written.
func lastWritten(nodes []*node) (last time.Time) {
	for _, n := range nodes {
		last = latest(last, n.written)
	}
	return last
}

func totalSize(nodes []*node) (bytes int64) {
	for _, n := range nodes {
		bytes += n.Size()
	}
	return bytes
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func not[T any](holds func(T) bool) func(T) bool { return func(item T) bool { return !holds(item) } }

func all[T any](items []T, holds func(T) bool) bool { return !slices.ContainsFunc(items, not(holds)) }

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
