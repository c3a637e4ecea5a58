//go:build linux

package watch

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

// job is one attempt: real files, the real watcher and saver, a bucket in memory and a virtual clock.
// Names are relative to the checkpoint directory, so the output directory is out.
type job struct {
	t *testing.T
	snapshot.Saver
	watcher  *Watcher
	bucket   *fixture.Memory
	root     string
	attempt  int
	restored snapshot.Restored
	open     map[string]*os.File

	announced []protocol.Snapshot
	warnings  []string
	freezes   int
}

const out = "../output/"

// story runs a test on the virtual clock.
func story(t *testing.T, test func(t *testing.T, j *job)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newJob(t)) })
}

func stories[T any](t *testing.T, cases map[string]T, test func(t *testing.T, j *job, c T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { story(t, func(t *testing.T, j *job) { test(t, j, c) }) })
	}
}

// skipIfShort is for the tests that play hundreds of stories. `make test` runs them without the race detector.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

func newJob(t *testing.T) *job {
	j := &job{t: t, bucket: &fixture.Memory{}, attempt: 1}
	return j.prepare().start()
}

func (j *job) prepare() *job {
	j.root, j.open = j.t.TempDir(), map[string]*os.File{}
	require.NoError(j.t, snapshot.Disk{Root: j.root}.Clear())
	return j
}

func (j *job) start() *job {
	j.watcher = New(Options{
		Checkpoints: j.path("."), Output: j.path(out), Staging: j.root, Commits: j.restored.Layout == snapshot.LayoutCommitted,
		Freeze: func() func() { j.freezes++; return func() {} },
	})
	j.t.Cleanup(func() {
		j.closeAll()
		j.watcher.Close()
	})
	j.Saver = snapshot.Saver{
		Mover: transfer.Mover{Bucket: j.bucket}, Source: j.watcher,
		Prefix: func(sequence int) string { return protocol.SnapshotPrefix("job", j.attempt, sequence) },
		Warn: func(message string) {
			if !slices.Contains(j.warnings, message) {
				j.warnings = append(j.warnings, message)
			}
		},
		Announce: func(_ context.Context, kept []protocol.Snapshot) error {
			j.announced = kept
			return nil
		},
	}
	j.Start(j.restored)
	return j
}

// resumeFrom starts the next attempt, on another disk.
func (j *job) resumeFrom(s protocol.Snapshot) *job {
	next := (&job{t: j.t, bucket: j.bucket, attempt: j.attempt + 1}).prepare()
	if s.Prefix != "" {
		var err error
		next.restored, err = snapshot.Restorer{Mover: transfer.Mover{Bucket: j.bucket}, Target: snapshot.Disk{Root: next.root}}.Restore(j.t.Context(), s)
		require.NoError(j.t, err)
	}
	time.Sleep(time.Minute)
	return next.start()
}

// resume restores the newest snapshot.
func (j *job) resume() *job {
	require.NotEmpty(j.t, j.announced, "nothing was saved; warnings: %q", j.warnings)
	return j.resumeFrom(j.announced[0])
}

func (j *job) path(name string) string { return filepath.Join(j.root, snapshot.CheckpointDir, name) }

func (j *job) look() {
	require.NoError(j.t, store.Ignore(j.SaveNews(j.t.Context()), snapshot.ErrMoved))
}

// wait lets time pass, with a look now and then.
func (j *job) wait(period time.Duration) *job {
	for end, pause := time.Now().Add(period), 50*time.Millisecond; time.Now().Before(end); pause = min(2*pause, 3*time.Second) {
		j.look()
		time.Sleep(min(pause, time.Until(end)))
	}
	j.look()
	return j
}

// idle is wait with only one look, at its end.
func (j *job) idle(period time.Duration) *job {
	time.Sleep(period)
	return j.wait(0)
}

// rest is long enough for whatever can be saved to be saved.
func (j *job) rest() *job { return j.wait(15 * time.Second) }

// play makes a job's calls a moment apart, with a look after each.
func (j *job) play(scripts ...script) *job {
	for _, call := range slices.Concat(scripts...) {
		j.unseen(script{call}).look()
	}
	return j
}

// unseen is play between two looks.
func (j *job) unseen(scripts ...script) *job {
	for _, call := range slices.Concat(scripts...) {
		time.Sleep(5 * time.Millisecond)
		call(j)
	}
	return j
}

// end ends the job. On a signal, it first makes some more calls.
func (j *job) end(outcome snapshot.Outcome, onSignal ...script) error {
	j.watcher.Signalling(outcome)
	j.play(onSignal...)
	j.closeAll()
	time.Sleep(50 * time.Millisecond)
	j.watcher.End(outcome)
	ctx, cancel := context.WithTimeout(j.t.Context(), time.Hour)
	defer cancel()
	return j.Finish(ctx, outcome == snapshot.Succeeded)
}

func (j *job) preempt(onSignal ...script) *job {
	_ = j.end(snapshot.Stopped, onSignal...) // The tests look at what was saved.
	return j
}

func (j *job) closeAll() {
	for _, file := range j.open {
		require.NoError(j.t, file.Close())
	}
	clear(j.open)
}

// saved lists the checkpoints of the snapshots that are kept.
func (j *job) saved() (paths []string) {
	for _, s := range j.announced {
		paths = append(paths, s.Path)
	}
	return paths
}

// contents holds the job's files, the targets of its links, and its empty directories.
func (j *job) contents() map[string]string {
	found := map[string]string{}
	for _, top := range []string{".", out} {
		require.NoError(j.t, filepath.WalkDir(j.path(top), func(path string, entry fs.DirEntry, err error) error {
			require.NoError(j.t, err)
			name, _ := filepath.Rel(j.path("."), path)
			content, _ := os.ReadFile(path)
			inside, _ := os.ReadDir(path)
			switch target, notLink := os.Readlink(path); {
			case notLink == nil:
				found[name] = "-> " + target
			case entry.IsDir() && len(inside) == 0 && path != j.path(top):
				found[name+"/"] = ""
			case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".mayfly-"):
				found[name] = string(content)
			}
			return nil
		}))
	}
	return found
}

func (j *job) names() []string { return slices.Sorted(maps.Keys(j.contents())) }

func (j *job) objects(prefix string) []store.Object {
	objects, err := store.Collect(j.bucket.List(j.t.Context(), prefix, ""))
	require.NoError(j.t, err)
	return objects
}

// meddler does something just before each upload.
type meddler struct {
	transfer.Bucket
	meddle func() error
}

func (m meddler) Upload(ctx context.Context, object store.Object, content io.Reader, match store.Generation) (store.Generation, error) {
	if err := m.meddle(); err != nil {
		return 0, err
	}
	return m.Bucket.Upload(ctx, object, content, match)
}

// duringUpload makes some calls as the next upload begins, with no time passing.
func (j *job) duringUpload(scripts ...script) {
	j.Mover.Bucket = meddler{j.bucket, sync.OnceValue(func() error {
		for _, call := range slices.Concat(scripts...) {
			call(j)
		}
		return nil
	})}
}

// script is a job's system calls, in order.
type script []func(*job)

// touch stamps files by the virtual clock.
func (j *job) touch(names ...string) {
	for _, name := range names {
		require.NoError(j.t, os.Chtimes(j.path(name), time.Now(), time.Now()))
	}
}

func mkdir(name string) script {
	return script{func(j *job) {
		require.NoError(j.t, os.MkdirAll(j.path(name), 0o755))
		j.touch(name, filepath.Dir(name))
	}}
}

func open(name string, flags int) script {
	return script{func(j *job) {
		_, missing := os.Stat(j.path(name))
		if _, err := os.Stat(j.path(filepath.Dir(name))); err != nil {
			mkdir(filepath.Dir(name))[0](j)
		}
		file, err := os.OpenFile(j.path(name), flags|os.O_CREATE, 0o644)
		require.NoError(j.t, err)
		if j.open[name] = file; missing != nil || flags&os.O_TRUNC != 0 {
			j.touch(name)
		}
	}}
}

func put(name, text string) script {
	return script{func(j *job) {
		_, err := j.open[name].WriteString(text)
		require.NoError(j.t, err)
		j.touch(name)
	}}
}

func putAt(name string, offset int, text string) script {
	return script{func(j *job) {
		_, err := j.open[name].WriteAt([]byte(text), int64(offset))
		require.NoError(j.t, err)
		j.touch(name)
	}}
}

func closeFile(name string) script {
	return script{func(j *job) {
		require.NoError(j.t, j.open[name].Close())
		delete(j.open, name)
	}}
}

// begin opens a file and writes half of it.
func begin(name, content string) script {
	return slices.Concat(open(name, os.O_WRONLY|os.O_TRUNC), put(name, content[:len(content)/2]))
}

// write opens a file, writes it in two parts and closes it.
func write(name, content string) script {
	return slices.Concat(begin(name, content), put(name, content[len(content)/2:]), closeFile(name))
}

func appendTo(name, text string) script {
	return slices.Concat(open(name, os.O_WRONLY|os.O_APPEND), put(name, text), closeFile(name))
}

func replace(name, content string) script {
	return slices.Concat(write(name+".tmp", content), rename(name+".tmp", name))
}

func commit(dir string) script { return write(dir+"/"+snapshot.CommitFile, "") }

// committedSave writes a directory whose state is its name.
func committedSave(dir string) script { return slices.Concat(write(dir+"/state", dir), commit(dir)) }

func rename(from, to string) script {
	return script{func(j *job) { require.NoError(j.t, os.Rename(j.path(from), j.path(to))) }}
}

func symlink(name, target string) script {
	return script{func(j *job) {
		_ = os.Remove(j.path(name)) // The first save has none to replace.
		require.NoError(j.t, os.Symlink(target, j.path(name)))
		now := unix.NsecToTimespec(time.Now().UnixNano())
		require.NoError(j.t, unix.UtimesNanoAt(unix.AT_FDCWD, j.path(name), []unix.Timespec{now, now}, unix.AT_SYMLINK_NOFOLLOW))
	}}
}

func unlink(name string) script {
	return script{func(j *job) { require.NoError(j.t, os.RemoveAll(j.path(name))) }}
}

// files writes tensors under the names that are for them, and text under the others.
func files(names ...string) (steps script) {
	for _, name := range names {
		content := fmt.Sprintln("text of", name)
		if torchName.MatchString(name) {
			content = tensors(1)
		}
		steps = append(steps, write(name, content)...)
	}
	return steps
}
