package watch

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

// mostWarnings is how many files one look names.
const mostWarnings = 3

// survey is one look at the job's directories.
type survey struct {
	*Watcher
	now time.Time
	// atStart means that all is as the job will find it. asked is the checkpoint of which a group's leader wants this node's part.
	atStart bool
	asked   *snapshot.Checkpoint

	// checkpoints is nil if the job has removed that directory.
	checkpoints *node
	// nodes holds everything, parents first, and files the regular files.
	nodes, files []*node
	// renames holds what has been renamed into place since the look before, by its path on the disk.
	renames map[string]bool
	// opened holds the files that have a writer which the look before did not see.
	opened []*node
	// blurred means that a file went while it was being looked at.
	blurred bool
	// stateWritten is when the job last finished a file that it may resume from.
	stateWritten time.Time

	// saves is in order of age.
	saves      []*save
	checkpoint *save
	// own holds what a node has of later steps than the one that it is asked for.
	own  map[*node]bool
	view snapshot.View
	// changesAt, unless it is zero, is when a look could find otherwise though no file has changed.
	changesAt time.Time
}

// survey needs w.mu held.
func (w *Watcher) survey(asked *snapshot.Checkpoint, atStart bool) *survey {
	s := &survey{Watcher: w, now: time.Now(), asked: asked, atStart: atStart}
	s.nodes = s.readDirectories()
	s.renames = w.events.renames()
	changed := false
	for _, n := range s.nodes {
		changed = s.remember(n) || changed
		if n.isFile() {
			s.files = append(s.files, n)
		}
	}
	changed = s.forget() || changed
	w.lookedAt = s.now
	if last := w.last; last != nil && !changed && !last.blurred && asked == nil && last.asked == nil && (last.changesAt.IsZero() || s.now.Before(last.changesAt)) {
		last.now = s.now
		return last
	}
	w.findWriters(s.opened)
	s.judge()
	w.last = s
	return s
}

// readDirectories lists the output directory by itself unless it lies in the checkpoint directory.
func (s *survey) readDirectories() []*node {
	if !s.outputIsApart() {
		s.view.Output, _ = filepath.Rel(s.Checkpoints, s.Output) // Both are absolute.
	}
	s.checkpoints = readTree(s.Checkpoints, snapshot.CheckpointDir, func(dir *node) bool {
		s.events.watch(dir)
		dir.isOutput = dir.isOutput || (dir.onDisk == s.Output && dir.parent != nil)
		return true
	})
	if s.checkpoints == nil {
		return nil
	}
	nodes := flatten(s.checkpoints)
	// Most jobs with a great many results have no checkpoint, and then no snapshot either.
	if !s.outputIsApart() || (all(nodes, (*node).IsDir) && s.asked == nil && !s.atStart) {
		return nodes
	}
	output := readTree(s.Output, snapshot.OutputDir, func(dir *node) bool {
		s.events.watch(dir)
		dir.isOutput = true
		return dir.onDisk != s.Checkpoints
	})
	if output == nil {
		return nodes
	}
	return append(nodes, flatten(output)...)
}

func (w *Watcher) outputIsApart() bool       { return !holdsPath(w.Checkpoints, w.Output) }
func (w *Watcher) checkpointsAreApart() bool { return !holdsPath(w.Output, w.Checkpoints) }

func holdsPath(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func (s *survey) judge() {
	// Output alone makes no snapshot: a job that starts afresh would add to it.
	hasState := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.inCheckpoints() && !n.IsDir() && (!n.restored || s.hasSnapshot) })
	if s.checkpoints == nil || (!hasState && s.asked == nil && !s.atStart) {
		if s.saved.path != "" && s.hasSnapshot && s.stage != succeeded {
			s.view.Obstacle = "the checkpoint directory has been emptied"
		}
		return
	}
	roots := filter(s.nodes, func(n *node) bool { return n.parent == nil })
	for _, root := range roots {
		markTrackers(root)
	}
	s.judgeFiles()
	s.Commits = s.Commits || slices.ContainsFunc(s.files, func(n *node) bool { return n.Name() == snapshot.CommitFile && n.inCheckpoints() && !n.restored })
	for _, root := range roots {
		s.saves = append(s.saves, s.savesAt(root)...)
	}
	s.judgeSaves()
	s.turns.follow(s)
	if s.asked != nil {
		s.checkpoint = s.choosePart()
	} else {
		s.checkpoint = s.choose()
	}
	if s.checkpoint != nil {
		s.view.Checkpoint = s.describe(s.checkpoint)
	}
	s.view.Commits = s.Commits
	if !s.atStart {
		s.judgeMoment()
	}
}

func (s *survey) warn(format string, args ...any) {
	if len(s.view.Warnings) < mostWarnings {
		s.view.Warnings = append(s.view.Warnings, fmt.Sprintf(format, args...))
	}
}

// isLeftOut reports whether a snapshot of this moment would lack a node.
func (s *survey) isLeftOut(n *node) bool {
	//mutant:left-out
	if n.unfinished != nil || n.unsavable != nil || (n.save != nil && !n.save.isFinished()) {
		return true
	}
	return n.parent != nil && s.isLeftOut(n.parent)
}

// kept lists what a snapshot of this moment would hold, parents first.
func (s *survey) kept() []*node {
	if len(s.borrowed) == 0 {
		return filter(s.nodes, not(s.isLeftOut))
	}
	// What is as it came from another node stays that node's, to save or to remove.
	own := map[*node]bool{}
	for _, n := range slices.Backward(s.nodes) {
		if !s.isLeftOut(n) && (own[n] || n.parent == nil || !n.isBorrowed()) {
			own[n], own[n.parent] = true, true
		}
	}
	return filter(s.nodes, func(n *node) bool { return own[n] })
}

// entries describes what is kept.
func (s *survey) entries() []snapshot.Entry {
	defining := map[*node]bool{}
	if v := s.checkpoint; v != nil {
		for _, file := range v.files {
			defining[file] = s.defines(v, file)
		}
	}
	superseded := s.superseded()
	var entries []snapshot.Entry
	for _, n := range s.kept() {
		entry := snapshot.Entry{Path: n.path, Mode: n.Mode(), Modified: n.ModTime().UTC(), Target: n.target}
		entry.Version, entry.InCheckpoint = n.version, defining[n]
		if n.isFile() {
			entry.Size = n.Size()
			goesOn := n.isAppended() || !s.turns.of(n).before.IsZero()
			entry.Work = n.role <= roleResult && (defining[n] || (goesOn && !s.saved.leading[s.turns.of(n)]))
		}
		entry.Own = s.own[n]
		if disposable, found := superseded[n.save]; found {
			entry.Superseded, entry.Disposable = n.save.top.relative(), disposable
		}
		entries = append(entries, entry)
	}
	return entries
}
