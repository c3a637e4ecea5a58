package stage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"

	"mayfly.dev/mayfly/internal/laptop/rehearsal"
)

// directories holds the paths of one node's, as its job sees them.
type directories map[rehearsal.Directory]string

// listing holds files and links.
type listing map[rehearsal.Place]entry

// entry is enough to tell that a file has been written to.
type entry struct {
	size, modified int64
	link           bool
}

// unlisted are made again by Python, or are words between the job and the agent.
var unlisted = map[string]bool{"__pycache__": true, ".mayfly-commit": true, ".mayfly-saved": true}

// list follows no link below the directories, and so stays out of mounts.
func (d directories) list() (listing, error) {
	// Of two that are equal, the first keeps the files.
	owners := map[string]rehearsal.Directory{}
	for _, directory := range []rehearsal.Directory{rehearsal.CheckpointDir, rehearsal.OutputDir, rehearsal.WorkDir} {
		top, err := filepath.EvalSymlinks(d[directory])
		switch {
		case errors.Is(err, fs.ErrNotExist) && directory != rehearsal.WorkDir:
			// The job has removed it.
		case err != nil:
			return nil, err
		case owners[top] == "":
			owners[top] = directory
		}
	}
	all := listing{}
	for top := range owners {
		if err := all.add(top, owners); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// add lists one directory, without the others that lie in it.
func (l listing) add(top string, owners map[string]rehearsal.Directory) error {
	return filepath.WalkDir(top, func(path string, found fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil // Something that setup left running has removed it.
		case err != nil:
			return err
		case found.IsDir() && path != top && (owners[path] != "" || unlisted[found.Name()]):
			return fs.SkipDir
		case unlisted[found.Name()] || (!found.Type().IsRegular() && found.Type() != fs.ModeSymlink):
			return nil
		}
		if info, err := found.Info(); err == nil {
			place := rehearsal.Place{Directory: owners[top], Path: filepath.ToSlash(path[len(top)+1:])}
			l[place] = entry{size: info.Size(), modified: info.ModTime().UnixNano(), link: found.Type() == fs.ModeSymlink}
		}
		return nil
	})
}

// read takes the checksums of the wanted files alone, as the inputs may be large.
func (d directories) read(wanted func(rehearsal.Place, entry) bool) (map[rehearsal.Place]rehearsal.File, error) {
	all, err := d.list()
	if err != nil {
		return nil, err
	}
	files := map[rehearsal.Place]rehearsal.File{}
	for place, e := range all {
		if wanted(place, e) {
			path := filepath.Join(d[place.Directory], place.Path)
			files[place] = rehearsal.File{Size: e.size, Modified: time.Unix(0, e.modified), Sum: checksum(path, e.link)}
		}
	}
	return files, nil
}

// allRewritten is false for a checkpoint that has only gained a log line, or has been removed.
func (d directories) allRewritten(before map[rehearsal.Place]rehearsal.File, checkpoint string) (rewritten bool) {
	for place, was := range before {
		if !place.PartOf(checkpoint) {
			continue
		}
		is, err := os.Lstat(filepath.Join(d[place.Directory], place.Path))
		if err != nil || is.ModTime().Equal(was.Modified) {
			return false
		}
		rewritten = true
	}
	return rewritten
}

// checksum is zero for a file that cannot be read, such as one that a container's user keeps private.
func checksum(path string, link bool) uint64 {
	if link {
		target, _ := os.Readlink(path) // Anyone may read a link.
		return xxhash.Sum64String(target)
	}
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	sum := xxhash.New()
	if _, err := io.Copy(sum, file); err != nil {
		return 0
	}
	return sum.Sum64()
}
