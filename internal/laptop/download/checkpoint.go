package download

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/system"
)

// ErrNoCheckpoint means that a job has no checkpoint, and its newest snapshot no path, of the name asked for.
var ErrNoCheckpoint = errors.New("there is no such checkpoint")

// latestCheckpoint stands for the newest, unless one has that very path.
const latestCheckpoint = "latest"

// chooseSnapshot returns the checkpoint that the options name or, failing that, the newest. The snapshot of that one
// may hold the path, such as that of the best checkpoint.
func chooseSnapshot(newestFirst []job.Checkpoint, o Options) (job.Checkpoint, error) {
	candidates := slices.DeleteFunc(slices.Clone(newestFirst), func(saved job.Checkpoint) bool {
		return o.Attempt > 0 && (saved.Attempt == nil || *saved.Attempt != o.Attempt)
	})
	if len(candidates) == 0 {
		return job.Checkpoint{}, ErrNoCheckpoint
	}
	wanted := filepath.Clean(o.Checkpoint)
	for _, saved := range candidates {
		if saved.Path == wanted || saved.Name() == wanted {
			return saved, nil
		}
	}
	return candidates[0], nil
}

// downloadCheckpoint puts a checkpoint, or another path in the newest snapshot, where it was in the checkpoint directory.
// It appears there only once it is whole.
func (d Downloader) downloadCheckpoint(ctx context.Context, o Options, got *Result) error {
	checkpoints, err := d.Client.Checkpoints(ctx, got.ID)
	if err != nil {
		return err
	}
	chosen, err := chooseSnapshot(checkpoints, o)
	if err != nil {
		return err
	}
	wanted := filepath.ToSlash(filepath.Clean(o.Checkpoint))
	if wanted == latestCheckpoint || wanted == chosen.Name() {
		wanted = chosen.Path
	}
	if !filepath.IsLocal(wanted) {
		return ErrNoCheckpoint
	}
	dir := d.Env.Path(got.Dir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if wanted != "." {
		if err := checkVacant(filepath.Join(dir, wanted)); err != nil {
			return err
		}
	}
	return d.restore(ctx, chosen, wanted, got)
}

// restore fetches a path of a snapshot into a scratch folder, and then moves it into place.
func (d Downloader) restore(ctx context.Context, chosen job.Checkpoint, wanted string, got *Result) error {
	dir := d.Env.Path(got.Dir)
	// Named after the snapshot, so that the next try finds it.
	scratch := filepath.Join(dir, ".mayfly-partial-"+string(protocol.KeyOf(chosen.Prefix+chosen.SavedAt.String()+wanted)))
	lock := flock.New(scratch + ".lock")
	if locked, err := lock.TryLock(); err == nil && !locked {
		return badinput.Errorf("this checkpoint is being downloaded to %s already", got.Dir)
	}
	defer lock.Close()
	defer os.Remove(lock.Path())
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	mover := d.Client.Data()
	advance, end := d.Report.Transfer("Downloading", chosen.Bytes)
	defer end()
	mover.Progress = advance
	restorer := snapshot.Restorer{Mover: mover, Target: snapshot.Resuming{Disk: snapshot.Disk{Root: scratch}}, Only: wanted}
	restored, err := restorer.Restore(ctx, chosen.Snapshot)
	if err == nil || errors.Is(err, snapshot.ErrDamaged) || !transfer.WorthResuming(err) {
		defer system.RemoveTree(scratch) //nolint:errcheck // The download's own outcome says more.
	}
	if err != nil {
		return err
	}
	landed := filepath.Join(scratch, snapshot.CheckpointDir)
	if _, err := os.Lstat(filepath.Join(landed, wanted)); err != nil {
		return ErrNoCheckpoint
	}
	got.Bytes = restored.Written
	if got.Files, err = removeMarkers(landed); err != nil {
		return err
	}
	return moveContents(landed, dir, wanted)
}

// removeMarkers removes the files through which a job and its agent speak, and lists the others.
func removeMarkers(dir string) ([]string, error) {
	files := []string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Name() == snapshot.CommitFile || entry.Name() == snapshot.SavedFile:
			_ = os.Remove(filepath.Join(dir, path)) // In a read-only directory it does no harm.
		default:
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func checkVacant(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return badinput.Errorf("%s exists, and a checkpoint is never mixed with other files; remove it, or choose another folder", path)
	}
	return nil
}

// moveContents moves all or, if a name is taken, nothing.
func moveContents(from, to, checkpoint string) error {
	paths, err := vacantPaths(from, to, checkpoint)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := os.Rename(filepath.Join(from, path), filepath.Join(to, path)); err != nil {
			return err
		}
	}
	return nil
}

// vacantPaths lists what is to be moved. The directories above a checkpoint may be there, as they hold its siblings too.
func vacantPaths(from, to, checkpoint string) (paths []string, err error) {
	err = filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || source == from {
			return err
		}
		path, _ := filepath.Rel(from, source) // The walk stays under from.
		if there, err := os.Lstat(filepath.Join(to, path)); err == nil && there.IsDir() && strings.HasPrefix(checkpoint, path+"/") {
			return nil
		}
		paths = append(paths, path)
		if err := checkVacant(filepath.Join(to, path)); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	return paths, err
}
