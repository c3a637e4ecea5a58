package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/core/spec"
)

// The job's directories.
const (
	workDir       = "work"
	checkpointDir = snapshot.CheckpointDir
	outputDir     = snapshot.OutputDir
	logDir        = "logs"
	mountDir      = "mounts"
	tempDir       = "tmp"
	cacheDir      = "cache"
)

// directories lays out the disk.
type directories struct {
	// own holds agent and previous.
	job, own, agent string
	// previous holds the last attempt's checkpoint and output directories while a restore runs.
	previous string
	// checkpoints and output are the job directories that serve as such.
	checkpoints, output string
	// temp is the job's TMPDIR.
	temp string
	// lane is set for a task. It holds the cache and the mounts, which the tasks of a VM share.
	lane *directories

	// redirected names the directories that hold the job's former paths. In a container linkVolumes do.
	redirected, linkVolumes []string
}

// chosen is the job directory that a key such as checkpoint names.
func chosen(key, usual string) string {
	if key == "" {
		return usual
	}
	return filepath.Join(workDir, key)
}

func (m thisMachine) layOut(brief Brief, job, own string) directories {
	own = filepath.Join(m.site.own(), own)
	return directories{
		job: job, own: own, agent: filepath.Join(own, "agent"), previous: filepath.Join(own, "previous"), temp: filepath.Join(job, tempDir),
		checkpoints: chosen(brief.Job.Checkpoint, checkpointDir), output: chosen(brief.Job.Output, outputDir),
	}
}

// directories gives a job or a task its own, until the machine's Leave.
func (m thisMachine) directories(brief Brief) (directories, error) {
	job, usual, err := m.holdDirectory(brief, brief.JobID, brief.Rank)
	if err != nil {
		return directories{}, fmt.Errorf("make the job's directories: %w", err)
	}
	if !usual {
		brief.Warn("the job's paths are not those that it had before, as another retry of it is using them")
	}
	d := m.layOut(brief, job, fmt.Sprint("slot-", brief.Slot))
	m.redirect(brief, &d)
	m.shortenTemp(brief, &d)
	// The retry of a task is a job by itself, but has the paths that the task had.
	if task, isTask := spec.ParseTask(spec.OriginalID(brief.JobID)); isTask && brief.Lane == nil {
		lane, err := m.laneDirectories(brief, task.Array, 0)
		d.lane = &lane
		return d, err
	}
	return d, nil
}

// laneDirectories are named after the array, as a task that is retried may come to another lane.
func (m thisMachine) laneDirectories(brief Brief, array string, number int) (directories, error) {
	job, _, err := m.holdDirectory(brief, array, number)
	if err != nil {
		return directories{}, fmt.Errorf("make the job's directories: %w", err)
	}
	d := m.layOut(brief, job, "lane")
	err = os.MkdirAll(d.stored(cacheDir), 0o777)
	if err == nil && brief.Job.Image != "" {
		err = openUp(d.stored(cacheDir))
	}
	return d, err
}

func (d directories) holder(name string) directories {
	if d.lane != nil && (name == cacheDir || name == mountDir) {
		return *d.lane
	}
	return d
}

// stored is a job directory as the agent finds it; seen is the same as the job does, also in a container.
func (d directories) stored(name string) string { return filepath.Join(d.holder(name).job, name) }
func (d directories) seen(name string) string   { return d.stored(name) }

// volumes are what a container needs of the disk.
func (d directories) volumes() []string {
	volumes := append([]string{d.job + ":" + d.job}, d.linkVolumes...)
	for _, name := range []string{cacheDir, mountDir} {
		if _, err := os.Stat(d.stored(name)); d.lane != nil && err == nil {
			volumes = append(volumes, d.stored(name)+":"+d.seen(name))
		}
	}
	return volumes
}

// keepPrevious sets the last attempt's checkpoint and output directories aside, where they are really on this disk.
// What it cannot is downloaded.
func (d directories) keepPrevious() {
	job, err := os.OpenRoot(d.job)
	if err != nil {
		return
	}
	defer job.Close()
	_ = os.MkdirAll(d.previous, 0o700)
	for _, dir := range [][2]string{{d.checkpoints, checkpointDir}, {d.output, outputDir}} {
		if info, err := job.Lstat(dir[0]); err == nil && info.IsDir() {
			_ = os.Rename(d.stored(dir[0]), filepath.Join(d.previous, dir[1]))
		}
	}
}

// reset gives an attempt clean directories. Only the cache and the mounts are kept from the attempt before.
func (d directories) reset() error {
	for _, dir := range []string{d.agent, d.stored(workDir), d.stored(checkpointDir), d.stored(outputDir), d.stored(logDir), d.stored(tempDir)} {
		if err := empty(dir); err != nil {
			return err
		}
	}
	if d.temp != d.stored(tempDir) {
		// It can be reached from /tmp.
		if err := os.Chmod(d.stored(tempDir), 0o700); err != nil {
			return err
		}
	}
	return os.MkdirAll(d.stored(cacheDir), 0o777)
}

func empty(dir string) error {
	if err := RemoveTree(dir); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o777)
}

// RemoveTree removes a directory that a job has used, even if it left parts of it read-only.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = openUp(dir) // The second try reports what is still in the way.
	return os.RemoveAll(dir)
}

// openUp lets any user write under dir, as an image may run as one that the VM does not know.
func openUp(dir string, except ...string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains(except, path) {
			return fs.SkipDir
		}
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := info.Mode().Perm() | 0o666
		if entry.IsDir() || mode&0o100 != 0 {
			mode = 0o777
		}
		return os.Chmod(path, mode)
	})
}
