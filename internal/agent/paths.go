package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

// Frameworks store absolute paths, such as that of their best checkpoint. So a job's paths depend only on the ID
// that it was first submitted under, and the paths that its checkpoints may hold from other jobs lead to its own.

// usualRoot is where jobs have their directories on a VM.
const usualRoot = "/mayfly"

// mountRoot puts usualRoot on the scratch disk. A link would not do, as it shows in real paths.
func mountRoot(disk, root string) error {
	source := filepath.Join(disk, "jobs")
	if err := errors.Join(os.MkdirAll(source, 0o755), os.MkdirAll(root, 0o755)); err != nil {
		return err
	}
	return system.Bind(source, root)
}

// nameOf names a job's directory. The number is zero, unless the VMs that would use that name share a machine:
// a rank may tell the others where to save.
func (m thisMachine) nameOf(jobID string, number int) string {
	if !m.sharesRoot {
		number = 0
	}
	return fmt.Sprintf("%s-%d", protocol.KeyOf(jobID), number)
}

// holdDirectory returns the directory that is named after a job or, if that is in use, another.
func (m thisMachine) holdDirectory(brief Brief, namedAfter string, number int) (path string, usual bool, err error) {
	name := m.nameOf(spec.OriginalID(namedAfter), number)
	err = m.site.hold(brief.JobID, name)
	if !errors.Is(err, errInUse) {
		return m.site.path(name), true, err
	}
	name = m.nameOf(brief.JobID+" beside "+namedAfter, number)
	return m.site.path(name), false, m.site.hold(brief.JobID, name)
}

// formerPaths returns the checkpoint directories of the jobs that this one goes on from, as they saw them:
// for the name of each job's directory, the path within.
func (m thisMachine) formerPaths(brief Brief) map[string]string {
	jobs := []protocol.Ancestor{{JobID: brief.JobID, Checkpoint: brief.Job.Checkpoint}}
	// Tasks that share a VM without containers see one file system, and a path can lead to only one of them.
	if brief.Devices.Slots <= 1 || brief.Job.Image != "" {
		jobs = append(jobs, brief.Ancestors...)
	}
	paths := map[string]string{}
	for _, job := range jobs {
		// Earlier releases gave each retry paths of its own.
		for _, id := range spec.IDsUpTo(job.JobID) {
			name := m.nameOf(id, brief.Rank)
			paths[name] = cmp.Or(paths[name], chosen(job.Checkpoint, checkpointDir))
		}
	}
	delete(paths, m.nameOf(spec.OriginalID(brief.JobID), brief.Rank))
	return paths
}

// redirect makes the former paths lead to the job's checkpoint directory.
func (m thisMachine) redirect(brief Brief, d *directories) {
	for name, within := range m.formerPaths(brief) {
		var err error
		if brief.Job.Image != "" {
			err = d.linkInContainer(m.site.path(name), within, d.seen(d.checkpoints))
		} else {
			d.redirected = append(d.redirected, name)
			err = m.linkOnHost(name, within, d.seen(d.checkpoints))
		}
		if err != nil {
			brief.Warn(fmt.Sprintf("the checkpoint directory of an earlier job does not lead to this job's: %v", err))
		}
	}
}

// linkOnHost keeps no lock, so that the directory's own job can always have it back.
func (m thisMachine) linkOnHost(name, within, target string) error {
	// What a job of that name left here is not wanted.
	if err := m.site.remove(name); err != nil {
		return err
	}
	dir, err := m.site.take(name, 0)
	if err != nil {
		return err
	}
	defer system.Unlock(dir)
	return makeLink(filepath.Join(m.site.path(name), within), target)
}

// linkInContainer has the container see a directory at a path, with one link within.
func (d *directories) linkInContainer(path, within, target string) error {
	dir := filepath.Join(d.own, "links", filepath.Base(path))
	d.linkVolumes = append(d.linkVolumes, dir+":"+path)
	if err := errors.Join(os.RemoveAll(dir), makeLink(filepath.Join(dir, within), target)); err != nil {
		return err
	}
	return openUp(dir)
}

func makeLink(path, target string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.Symlink(target, path)
}

// shortcutPrefix is in /tmp itself, where only a link's owner can replace it. What it leads to is in a private folder.
const shortcutPrefix = "/tmp/mf-"

func shortcutTo(dir string) string { return shortcutPrefix + string(protocol.KeyOf(dir)) }

// shortenTemp keeps TMPDIR as short as under usualRoot, as programs put sockets there, whose paths may have 107 bytes.
func (m thisMachine) shortenTemp(brief Brief, d *directories) {
	if len(m.site.root) <= len(usualRoot) {
		return
	}
	shortcut := shortcutTo(d.job)
	_ = os.Remove(shortcut) // An earlier attempt may have made it.
	err := os.Symlink(d.job, shortcut)
	if err == nil && brief.Job.Image != "" {
		err = d.linkInContainer(shortcut, tempDir, d.stored(tempDir))
	}
	if err != nil {
		brief.Warn(fmt.Sprintf("TMPDIR is longer than on a VM: %v", err))
		return
	}
	d.temp = filepath.Join(shortcut, tempDir)
}

// RemoveLinks removes the links in /tmp that lead into a root. No agent may be using it.
func RemoveLinks(root string) error {
	shortcuts, _ := filepath.Glob(shortcutPrefix + "*") // The pattern is sound.
	var errs []error
	for _, link := range shortcuts {
		target, _ := os.Readlink(link) // What is no link is not ours.
		if strings.HasPrefix(target, root+"/") {
			errs = append(errs, os.Remove(link))
		}
	}
	return errors.Join(errs...)
}
