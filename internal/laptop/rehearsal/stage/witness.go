package stage

import (
	"context"
	"fmt"
	"os"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
)

// witness looks at each node's files three times: after the first setup, when attempt 1 has ended, and after the second setup.
// The job stands still each time, so no look races with it.
type witness struct {
	client *client.Client
	nodes  []node
	files  []rehearsal.NodeFiles
}

type node struct {
	// finder is for the attempt that was seen last.
	finder  gateFinder
	attempt int
	// gate is set while the node waits there.
	gate string
	// first is where attempt 1 has its files, and given what it had there before run.
	first directories
	given listing
	// second is where attempt 2 has its files.
	second directories
}

func newWitness(c *client.Client, j spec.Job) *witness {
	return &witness{client: c, nodes: make([]node, j.VMs()), files: make([]rehearsal.NodeFiles, j.VMs())}
}

// openGates looks at the files of each node that waits at its gate, and lets it go on.
func (w *witness) openGates(ctx context.Context, status job.Status) (err error) {
	attempt := len(status.Attempts)
	if attempt == 0 || status.Attempts[attempt-1].Outcome != nil {
		return nil
	}
	for rank := range w.nodes {
		n := &w.nodes[rank]
		if n.attempt != attempt {
			n.attempt, n.gate, n.finder = attempt, "", gateFinder{log: w.client.NodeLog(status.ID, attempt, rank)}
		}
		if n.gate == "" {
			if n.gate, err = n.finder.next(ctx); err != nil {
				return err
			}
		}
		if n.gate == "" {
			continue
		}
		w.note(rank, w.lookAtGate(rank))
		if err := os.Remove(n.gate); err != nil {
			return fmt.Errorf("let the job go on after its setup: %w", err)
		}
		n.gate = ""
	}
	return nil
}

func (w *witness) lookAtGate(rank int) error {
	n, files := &w.nodes[rank], &w.files[rank]
	dirs, err := directoriesAt(n.gate)
	switch {
	case err != nil:
	case n.attempt == 1:
		n.first = dirs
		n.given, err = dirs.list()
	case n.attempt == 2 && files.Written != nil && files.Found == nil:
		n.second = dirs
		files.Found, err = dirs.read(func(place rehearsal.Place, _ entry) bool {
			_, written := files.Written[place]
			return written
		})
	}
	return err
}

// lookAtEnd needs attempt 1 ended, and its files held.
func (w *witness) lookAtEnd() {
	for rank, n := range w.nodes {
		if n.given == nil || w.files[rank].Written != nil {
			continue
		}
		written, err := n.first.read(func(place rehearsal.Place, now entry) bool { return now != n.given[place] })
		w.files[rank].Written = written
		w.note(rank, err)
	}
}

// writtenAgain reports whether attempt 2 has written every file of a checkpoint that a node was given.
func (w *witness) writtenAgain(checkpoint string) bool {
	for rank, n := range w.nodes {
		if n.second.allRewritten(w.files[rank].Found, checkpoint) {
			return true
		}
	}
	return false
}

// note lets the rehearsal go on after a look that failed, as its other findings do not depend on it.
func (w *witness) note(rank int, err error) {
	if err != nil {
		w.files[rank].Trouble = fmt.Sprintf("the job's files could not be listed: %v", err)
	}
}
