package workspace

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/spec"
)

// maxScript bounds a file that is searched for the commit file's name.
const maxScript = 1 << 20

// usesCommits reports whether the job's commands, or the scripts that they name, speak of the commit file.
// Until its first commit, nothing else tells such a job from one that leaves its checkpoints to be recognised.
func usesCommits(job spec.Job, workdir string) bool {
	text := strings.Join(slices.Concat([]string{job.Setup.Script, job.Run.Script}, job.Setup.Argv, job.Run.Argv), " ")
	if strings.Contains(text, snapshot.CommitFile) {
		return true
	}
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"';&|()`, r) }
	return slices.ContainsFunc(strings.FieldsFunc(text, isSeparator), func(word string) bool {
		return filepath.IsLocal(word) && mentionsCommitFile(filepath.Join(workdir, word))
	})
}

func mentionsCommitFile(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxScript {
		return false
	}
	script, _ := os.ReadFile(path) // What cannot be read cannot be run.
	return bytes.Contains(script, []byte(snapshot.CommitFile))
}
