package importer

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/spec"
)

// Mayfly keeps a job's files in its working directory, and the other tools put them anywhere. Links join the two.

// linkFunction replaces only a link or an empty directory, as on the local cloud the paths are the user's own.
const linkFunction = `link_at() {  # makes the path $1 lead to $2
  rmdir "$1" 2>/dev/null || [ -L "$1" ] || [ ! -e "$1" ] || { echo "$1 is in the way" >&2; exit 1; }
  mkdir -p "$(dirname "$1")"
  ln -sfn "$(readlink -f "$2")" "$1"
}`

const (
	// attachedDir holds inputs and mounts.
	attachedDir = "attached"
	// writtenDir holds the folders that stand for writable storage, and is the job's output.
	writtenDir = "written"
)

// workdirs are where each tool's scripts expect to find the working directory.
var workdirs = map[Tool]string{SkyPilot: "~/sky_workdir", Dstack: "/workflow"}

func (c *conversion) link(target, source string) {
	target, source = path.Clean(target), path.Clean(source)
	if workdir := workdirs[c.tool]; workdir != "" && strings.HasPrefix(target, workdir+"/") {
		c.link(workdir, ".")
		target = target[len(workdir)+1:]
	}
	if target != source {
		c.preparations = appendNew(appendNew(c.preparations, linkFunction), "link_at "+quotePath(target)+" "+quotePath(source))
	}
}

// linkWorkdirFor is for scripts that name the working directory by the other tool's path.
func (c *conversion) linkWorkdirFor(scripts string) {
	if workdir := workdirs[c.tool]; strings.Contains(scripts, strings.TrimPrefix(workdir, "~")) {
		c.link(workdir, ".")
	}
}

var notInFolderName = regexp.MustCompile(`[^\w.]+`)

// folderFor returns a path in the working directory that is named after a target, and differs from those before it.
func (c *conversion) folderFor(parent, target string) string {
	base := path.Join(parent, cmp.Or(strings.Trim(notInFolderName.ReplaceAllString(target, "-"), "-."), "root"))
	folder := base
	for n := 2; slices.Contains(c.folders, folder); n++ {
		folder = fmt.Sprintf("%s-%d", base, n)
	}
	c.folders = append(c.folders, folder)
	return folder
}

// bucket makes a gs:// address appear at a path: a copy, or a mount.
func (c *conversion) bucket(at *value, target, address string, copied bool) {
	if _, err := spec.ParseObjectURL(address); err != nil {
		at.drop("%v", err)
		return
	}
	folder := c.folderFor(attachedDir, target)
	if copied {
		put(&c.job.Inputs, folder, address)
		c.note(c.source("inputs", at), "the bucket must be among the deployment's readable_buckets")
	} else {
		put(&c.job.Mounts, folder, address)
		c.note(c.source("mounts", at), "the mount is read-only, so write results to $MAYFLY_OUTPUT_DIR; the bucket must be among the deployment's readable_buckets")
	}
	c.link(target, folder)
}

var soundsLikeCheckpoints = regexp.MustCompile(`(?i)checkpoint|ckpt`)

// written stands in for storage that the job writes to, and that has a name.
func (c *conversion) written(at *value, target, storage string) {
	folder, kept := c.folderFor(writtenDir, target), "is published as artifacts; make it the job's checkpoint if it must outlive a preemption"
	c.job.Output = writtenDir
	if c.job.Checkpoint == "" && soundsLikeCheckpoints.MatchString(target) {
		c.job.Checkpoint, kept = folder, "holds the job's checkpoints, and is published as artifacts"
	}
	c.preparations = append(c.preparations, "mkdir -p "+quote(folder))
	c.link(target, folder)
	at.accept()
	start := "empty"
	if earlier := c.inherit(storage, folder); earlier != "" {
		start = "as " + earlier + " left it"
	}
	c.note(at, "the storage itself is neither read nor written: %s starts %s, and %s", target, start, kept)
}

var leadingParents = regexp.MustCompile(`^(\.\.(/|$))*`)

// local makes a file of the user's appear at a path. It can travel only as a part of the workdir.
func (c *conversion) local(at *value, target, source string) {
	source = path.Clean(source)
	if c.job.Workdir == "" && !path.IsAbs(source) && !strings.HasPrefix(source, "~") {
		c.job.Workdir = path.Clean(leadingParents.FindString(source))
		c.note(at, "Mayfly uploads one folder, so all of %q is the workdir", c.job.Workdir)
	}
	inside, ok := strings.CutPrefix(source+"/", path.Clean(c.job.Workdir)+"/")
	if path.Clean(c.job.Workdir) == "." {
		inside, ok = source, !path.IsAbs(source) && !strings.HasPrefix(source, "~")
	}
	if !ok || leadingParents.FindString(inside) != "" {
		at.drop("%s is outside the workdir; move it there, or make it an input or a secret", source)
		return
	}
	c.link(target, inside)
}

// clone fetches one commit of a repository into a folder, which need not be empty.
func (c *conversion) clone(at *value, folder, url, ref string) {
	git := "git -C " + quotePath(folder)
	c.preparations = append(c.preparations, "git init -q "+quotePath(folder),
		git+" fetch -q --depth=1 -- "+quote(url, cmp.Or(ref, "HEAD")), git+" checkout -q FETCH_HEAD")
	c.note(at, "setup fetches the repository without credentials; for a private one, make your own clone the workdir")
}
