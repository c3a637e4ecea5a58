package rehearsal

import (
	"cmp"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/show"
)

// Directory is one of the job's. Where one lies in another, a file belongs to the inner one.
type Directory string

// The directories that a rehearsal looks into.
const (
	WorkDir       Directory = "work"
	CheckpointDir Directory = "checkpoint"
	OutputDir     Directory = "output"
)

// Place is where a file lies.
type Place struct {
	Directory Directory `json:"directory"`
	Path      string    `json:"path"`
}

// PartOf reports whether the file belongs to the checkpoint with this path.
func (p Place) PartOf(checkpoint string) bool {
	return p.Directory == CheckpointDir && within(p.Path, checkpoint)
}

// File is a file or a link, as it was seen.
type File struct {
	Size     int64
	Modified time.Time
	// Sum is a checksum of its content, or zero if that could not be read.
	Sum uint64
}

// NodeFiles is what was seen of one node's files. A map is nil if the rehearsal did not get to look.
type NodeFiles struct {
	// Written holds what attempt 1 made or changed after setup, and had not removed when it ended.
	Written map[Place]File
	// Found holds those of them that attempt 2 had after its setup.
	Found map[Place]File
	// Trouble says why a look failed.
	Trouble string
}

// Change is what became of a file.
type Change string

// The changes. Older is for the job's files, and Extra and Different for its artifacts.
const (
	Missing   Change = "missing"
	Older     Change = "older"
	Extra     Change = "extra"
	Different Change = "different"
)

// LostFile is a file that attempt 2 did not find as attempt 1 had left it.
type LostFile struct {
	Node int `json:"node"`
	Place
	Change Change `json:"change"`
	// Expected means that a job which resumes from its checkpoint has no need of it.
	Expected bool   `json:"expected"`
	Why      string `json:"why"`
}

// judgeFiles needs the result judged, as no advice is due for files that it did not need.
func (r *Report) judgeFiles(e Evidence) Finding {
	if !e.Preempted() {
		return found(Unknown, "the job was not preempted while it ran")
	}
	written := 0
	for rank, node := range e.Nodes {
		if node.Written == nil || node.Found == nil {
			return found(Unknown, "%s", cmp.Or(node.Trouble, "the files are compared after setup, and an attempt did not get so far"))
		}
		written += len(node.Written)
		r.LostFiles = append(r.LostFiles, e.lostOn(rank)...)
	}
	slices.SortFunc(r.LostFiles, compareLost)
	unexpected := slices.DeleteFunc(slices.Clone(r.LostFiles), func(f LostFile) bool { return f.Expected })
	switch {
	case len(unexpected) > 0:
		r.adviseOnLost(e, unexpected)
		return found(No, "attempt 2 lacked %d of the %s that attempt 1 had written", len(r.LostFiles), show.Counted(written, "file"))
	case len(r.LostFiles) > 0:
		return found(Yes, "attempt 2 lacked only %s that a preemption is expected to take", show.Counted(len(r.LostFiles), "file"))
	case written == 0:
		return found(Yes, "attempt 1 had written none")
	default:
		return found(Yes, "attempt 2 found all that attempt 1 had written, %s", show.Counted(written, "file"))
	}
}

func (e Evidence) lostOn(rank int) (lost []LostFile) {
	node := e.Nodes[rank]
	checkpoint, restored := e.restored()
	for place, was := range node.Written {
		file := LostFile{Node: rank, Place: place, Change: Missing}
		if is, there := node.Found[place]; there {
			if sameContent(was, is) {
				continue
			}
			file.Change = Older
		}
		switch {
		case place.Directory == WorkDir:
			file.Why = "the working directory is not saved"
		case !restored:
			file.Why = "no checkpoint was restored"
		case !was.Modified.Before(checkpoint.WrittenAt):
			file.Expected, file.Why = true, "it was written after the restored checkpoint"
		case place.Directory == CheckpointDir && e.superseded(place.Path, checkpoint):
			file.Expected, file.Why = true, "it is of a superseded checkpoint"
		default:
			file.Why = "it was left out of the snapshot"
		}
		lost = append(lost, file)
	}
	return lost
}

func sameContent(a, b File) bool {
	unread := a.Sum == 0 || b.Sum == 0
	return a.Size == b.Size && (unread || a.Sum == b.Sum)
}

// compareLost puts first what needs the reader's attention.
func compareLost(a, b LostFile) int {
	switch {
	case a.Expected == b.Expected:
		return cmp.Or(cmp.Compare(a.Directory, b.Directory), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Node, b.Node))
	case a.Expected:
		return 1
	default:
		return -1
	}
}

func (r *Report) adviseOnLost(e Evidence, lost []LostFile) {
	inWorkDir := func(f LostFile) bool { return f.Directory == WorkDir }
	if slices.ContainsFunc(lost, inWorkDir) {
		advice := "A preemption takes the working directory. Keep state in $MAYFLY_CHECKPOINT_DIR, results in $MAYFLY_OUTPUT_DIR and logs in $MAYFLY_LOG_DIR, " +
			"or name the script's own directories with the keys checkpoint and output."
		if r.Result.Answer == Yes {
			r.suggest("this result did not need the lost files, but another may. %s", advice)
		} else {
			r.advise("%s", advice)
		}
	}
	if _, restored := e.restored(); !restored || r.Result.Answer == Yes {
		return
	}
	if i := slices.IndexFunc(lost, func(f LostFile) bool { return !inWorkDir(f) }); i >= 0 {
		r.advise("%s is older than the restored checkpoint, yet was left out. That happens to a file that is unfinished, still open or unreadable: "+
			"see the warnings, and close each file before the next checkpoint.", lost[i].Path)
	}
	if e.Runs == nil {
		r.advise("To learn whether the result needs the lost files, rehearse with --finish.")
	}
}
