package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"mayfly.dev/mayfly/internal/transfer"
)

const (
	// directorySlack covers the time, on a busy disk, between the kernel stamping a new file and its directory.
	directorySlack = 250 * time.Millisecond
	// settleTime is how long after a commit its directory is looked at again.
	settleTime = 40 * time.Millisecond
)

// pinned is a checkpoint whose files are linked into staging, each under its index.
type pinned struct {
	entries []Entry
	staging string
}

// Pin implements Folder.
func (d Disk) Pin(commit Commit) (Pinned, error) {
	entries, err := pin(filepath.Join(d.Root, commit.Path), commit, d.Staging)
	p := pinned{entries: entries, staging: d.Staging}
	if err != nil {
		p.Release()
		return nil, err
	}
	return p, nil
}

func (p pinned) link(index int) string { return filepath.Join(p.staging, strconv.Itoa(index)) }

func (p pinned) Entries() []Entry { return slices.Clone(p.entries) }

func (p pinned) Open(index int) (transfer.File, error) { return os.Open(p.link(index)) }

func (p pinned) Release() {
	_ = os.RemoveAll(p.staging) // What stays makes the next pin fail, which is reported.
	// The upload's buffers would else stay with the agent until the next one.
	debug.FreeOSMemory()
}

// pin links a directory's files into staging, and proves that it held still meanwhile.
func pin(dir string, commit Commit, staging string) ([]Entry, error) {
	entries, err := list(dir, commit)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return nil, err
	}
	for i, entry := range entries {
		if !entry.Mode.IsRegular() {
			continue
		}
		source, link := filepath.Join(dir, entry.Path), filepath.Join(staging, strconv.Itoa(i))
		// Where a hard link is not allowed, a symbolic one serves for as long as the file stays.
		if os.Link(source, link) != nil {
			if err := os.Symlink(source, link); err != nil {
				return nil, err
			}
		}
	}
	// Times are too coarse to show a change that began just after the commit; a second listing does.
	time.Sleep(time.Until(commit.at().Add(settleTime)))
	again, err := list(dir, commit)
	if err == nil && !slices.Equal(entries, again) {
		err = errors.New("its files changed after it was committed")
	}
	return entries, err
}

// list describes a committed directory, and refuses one that has been touched since its commit.
func list(dir string, commit Commit) ([]Entry, error) {
	if marker, err := stampOf(filepath.Join(dir, CommitFile)); err != nil || marker != commit.Marker {
		return nil, fs.ErrNotExist
	}
	var entries []Entry
	err := filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, _ := filepath.Rel(dir, path) // The walk stays under dir.
		info, err := found.Info()
		if err != nil || relative == CommitFile || relative == SavedFile {
			return err
		}
		entry, err := describe(path, relative, info)
		if err == nil && entry.Modified.After(latestAllowed(dir, relative, commit)) {
			err = fmt.Errorf("%q changed after it was committed", relative)
		}
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

func latestAllowed(dir, relative string, commit Commit) time.Time {
	latest := commit.at()
	if relative != "." {
		return latest
	}
	// The marker changes its directory, and so does our answer to an earlier commit.
	if answer, err := os.Lstat(filepath.Join(dir, SavedFile)); err == nil && answer.ModTime().After(latest) {
		latest = answer.ModTime()
	}
	return latest.Add(directorySlack)
}

func describe(path, relative string, info fs.FileInfo) (Entry, error) {
	entry := Entry{Path: relative, Mode: info.Mode(), Modified: info.ModTime().UTC()}
	var err error
	switch {
	case !utf8.ValidString(relative):
		err = fmt.Errorf("the name %q is not UTF-8", relative)
	case entry.Mode.IsRegular():
		entry.Size = info.Size()
	case entry.Mode.Type() == fs.ModeSymlink:
		entry.Target, err = os.Readlink(path)
	case !entry.Mode.IsDir():
		err = fmt.Errorf("%q is not a file, a directory or a link", relative)
	}
	return entry, err
}

func (p pinned) Verify() error {
	for i, entry := range p.entries {
		if !entry.Mode.IsRegular() {
			continue
		}
		info, err := os.Stat(p.link(i))
		if err != nil || info.Size() != entry.Size || !info.ModTime().Equal(entry.Modified) {
			return fmt.Errorf("%q changed after it was committed", entry.Path)
		}
	}
	return nil
}
