// Package snapshot turns committed checkpoints into immutable snapshots in Cloud Storage, and back.
// A snapshot exists only once its manifest does, and the manifest is written last.
package snapshot

import (
	"context"
	"io"
	"time"

	"mayfly.dev/mayfly/internal/transfer"
)

// Folder is a job's checkpoint directory.
type Folder interface {
	// Commits finds the finished checkpoints, oldest first.
	Commits() []Commit
	// Await returns when the commits are no longer those seen, or ctx ends.
	Await(ctx context.Context, seen []Commit)
	// Pin holds a checkpoint's files, so that the job can rotate it away while the upload goes on.
	Pin(commit Commit) (Pinned, error)
	// Answer tells the job that a commit, or a newer one, is durable.
	Answer(commit Commit)
	Empty() bool

	// Create makes a file of a checkpoint that is being restored.
	Create(path string) (Target, error)
	// Complete adds the rest of a checkpoint whose files are whole. Entries' paths are relative to path.
	Complete(path string, entries []Entry) error
	Clear() error
}

// Pinned is a checkpoint whose files stay until Release.
type Pinned interface {
	Entries() []Entry
	Open(index int) (transfer.File, error)
	// Verify fails if any file has changed since the commit.
	Verify() error
	Release()
}

// Target is a file that is being restored.
type Target interface {
	io.WriterAt
	io.Closer
}

// Commit is one declaration that a directory is complete. Committing it again makes another.
type Commit struct {
	// Path is the directory, relative to the checkpoint directory.
	Path   string
	Marker Stamp
}

// Stamp tells one state of a file from another. Times are in nanoseconds since 1970.
type Stamp struct {
	Inode             uint64
	Size              int64
	Modified, Changed int64
}

// at is when the commit was made. Unlike the modification time, a copy or a rename cannot backdate it.
func (c Commit) at() time.Time { return time.Unix(0, c.Marker.Changed) }
