//go:build linux

package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// large is more than is read into memory.
func large(letter string) string { return strings.Repeat(letter+"\x00", smallFile) }

func (j *job) modesAndTimes() map[string]string {
	found := map[string]string{}
	require.NoError(j.t, filepath.Walk(j.root, func(path string, info fs.FileInfo, err error) error {
		if info.Mode().IsRegular() && info.Name() != snapshot.SavedFile || strings.HasSuffix(path, "empty") {
			found[path[len(j.root):]] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano())
		}
		return err
	}))
	return found
}

func TestARestoreIsFaithful(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.unseen(files("run/step-1/weights", "run/step-1/.hidden", "run/step-1/deep/odd\nname é"), write("run/done", ""), symlink("run/step-1/last", "weights"), mkdir("run/step-1/empty"))
		require.NoError(t, errors.Join(os.Chmod(j.path("run/step-1/empty"), 0o700), os.Chmod(j.path("run/step-1/weights"), 0o750),
			os.Chtimes(j.path("run/step-1/.hidden"), time.Time{}, time.Unix(9e8, 7))))
		j.unseen(commit("run/step-1"))
		whole, stamps := j.contents(), j.modesAndTimes()
		require.Equal(t, []string{"run/step-1"}, j.unseen(files("run/step-2/uncommitted")).rest().saved())
		assert.FileExists(t, j.path("run/step-1/"+snapshot.SavedFile))

		next := j.resume()
		assert.Equal(t, "run/step-1", next.restored.Resume)
		assert.Equal(t, whole, next.contents())
		assert.Equal(t, stamps, next.modesAndTimes())
		assert.FileExists(t, next.path("run/step-1/"+snapshot.SavedFile))
	})
}

func TestTheSaverGoesToTheNewestAndKeepsThree(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		assert.Equal(t, []string{"step-10"}, j.unseen(committedSave("step-9"), committedSave("step-10")).rest().saved())
		assert.FileExists(t, j.path("step-9/"+snapshot.SavedFile), "a job that waits on it can go on")
		first := j.announced[0]
		for _, dir := range []string{"step-11", "step-12", "step-13"} {
			j.play(committedSave(dir)).wait(time.Second)
		}
		assert.Equal(t, []string{"step-13", "step-12", "step-11"}, j.saved())
		assert.Empty(t, j.objects(first.Prefix))
		assert.Len(t, j.resume().names(), 5)
	})
}

func TestACheckpointRenamedAfterItsCommitIsSavedUnderItsNewName(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(committedSave("step-1.tmp")).rest().play(rename("step-1.tmp", "step-1")).rest()
		assert.Equal(t, []string{"step-1", "step-1.tmp"}, j.saved())
		assert.Empty(t, j.warnings)
	})
}

func TestRotationDuringAnUploadDoesNoHarm(t *testing.T) {
	cases := map[string]framework{"committed": {snapshot.LayoutCommitted, func(step int) *recipe {
		dir := fmt.Sprint("step-", step)
		return saveIn(dir).write(dir+"/a", large("a")).write(dir+"/b", large(fmt.Sprint(step))).then(commit(dir))
	}}}
	for _, name := range []string{"Trainer", "DeepSpeed", "Lightning with a link", "torch.save and rename", "torch.save in place"} {
		cases[name] = frameworks[name]
	}
	stories(t, cases, func(t *testing.T, j *job, f framework) {
		old, newer := f.save(1), f.save(2)
		calls := newer.script
		for file := range old.files {
			if _, inUse := newer.files[file]; !inUse {
				calls = slices.Concat(calls, unlink(file))
			}
		}
		j.unseen(old.script).duringUpload(calls)
		j.idle(time.Second)
		assert.Zero(t, restoredSave(j, f, []*recipe{old, newer}))
	})
}

func TestAFileThatIsOverwrittenUnderItsUploadIsCopiedTheNextTime(t *testing.T) {
	keepingItsTime := script{func(j *job) {
		before, _ := os.Stat(j.path("state"))
		for after := before; changeTime(after) == changeTime(before); after, _ = os.Stat(j.path("state")) {
			assert.NoError(j.t, errors.Join(os.WriteFile(j.path("state"), []byte(large("b")), 0o644), os.Chtimes(j.path("state"), time.Time{}, before.ModTime())))
		}
	}}
	stories(t, map[string]script{"openly": write("state", large("b")), "keeping its time": keepingItsTime}, func(t *testing.T, j *job, spoil script) {
		j.unseen(write("state", large("a"))).duringUpload(spoil)
		time.Sleep(time.Minute)
		require.ErrorIs(t, j.SaveNews(t.Context()), snapshot.ErrMoved)
		assert.Empty(t, j.saved())

		j.duringUpload(write("state", large("c")))
		for len(j.announced) == 0 {
			j.idle(time.Minute)
		}
		assert.Equal(t, "b", j.resume().contents()["state"][:1])
		assert.Len(t, j.objects(""), 2, "its file and its manifest, and nothing of the first try")
	})
}

func TestACommitThatIsChangedIsNeverPublished(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.unseen(files("c/a", "c/b"), commit("c")).wait(0).unseen(write("c/a", "other")).wait(time.Minute)
		assert.Empty(t, j.objects(""))
		assert.NoFileExists(t, j.path("c/"+snapshot.SavedFile))
		require.Len(t, j.warnings, 1)
		assert.Contains(t, j.warnings[0], `"c/a" changed after it was committed`)
	})
}

func TestTheJobIsAnsweredOnlyAfterTheController(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		announce := j.Announce
		j.unseen(committedSave("c")).Announce = func(context.Context, []protocol.Snapshot) error { return io.ErrClosedPipe }
		time.Sleep(time.Second)
		require.ErrorIs(t, j.SaveNews(t.Context()), io.ErrClosedPipe)
		assert.NoFileExists(t, j.path("c/"+snapshot.SavedFile))
		j.Announce = announce
		assert.Equal(t, []string{"c"}, j.wait(0).saved())
		assert.FileExists(t, j.path("c/"+snapshot.SavedFile))
	})
}

func TestDamageIsToldFromOtherTrouble(t *testing.T) {
	stories(t, map[string]string{"files/": "c/A", "manifest.json": `{"version": 4, "entries": [{"path": "../../escape"}]}`}, func(t *testing.T, j *job, content string) {
		saved := j.play(committedSave("c")).rest().announced[0]
		_, err := j.bucket.Write(t.Context(), j.objects(saved.Prefix + filepath.Base(t.Name()))[0].Name, []byte(content), store.Always)
		require.NoError(t, err)
		_, err = snapshot.Restorer{Mover: j.Mover, Target: snapshot.Disk{Root: t.TempDir()}}.Restore(t.Context(), saved)
		assert.ErrorIs(t, err, snapshot.ErrDamaged)
	})
}

func TestWhatCannotBeSavedIsNamed(t *testing.T) {
	const dir = "run-7b/checkpoint-2/"
	type flaw struct {
		spoil        script
		cause, saved string
	}
	// A file's mode does not bind root, so the history is told instead.
	unreadable := func(name string) script {
		return script{func(j *job) {
			j.watcher.Look(nil)
			j.watcher.histories[snapshot.CheckpointDir+"/"+name].unreadable, j.watcher.last = fmt.Errorf("%q cannot be read", name), nil
			clear(j.watcher.finished)
		}}
	}
	stories(t, map[string]flaw{
		"a FIFO":             {script{func(j *job) { require.NoError(t, syscall.Mkfifo(j.path(dir+"pipe"), 0o644)) }}, `pipe" is not a file`, "2"},
		"an odd name":        {files(dir+"\xff", out+"\xfe/a"), `\xff" is not UTF-8`, "2"},
		"unreadable notes":   {slices.Concat(files("notes"), unreadable("notes")), `notes" cannot be read`, "2"},
		"unreadable weights": {unreadable(dir + "optimizer.pt"), `optimizer.pt" cannot be read`, "1"},
		"a link that leaves": {symlink(dir+"data", os.Args[0]), `data" leads out`, "2"},
	}, func(t *testing.T, j *job, c flaw) {
		j.play(trainerSave(1).script).rest().unseen(trainerSave(2).script, c.spoil).rest()
		assert.Equal(t, "run-7b/checkpoint-"+c.saved, j.resume().restored.Resume)
		assert.Contains(t, strings.Join(j.warnings, "\n"), c.cause)
		assert.Less(t, j.announced[0].Bytes, int64(10_000), "no link is followed")
		assert.Equal(t, c.saved == "1", j.end(snapshot.Succeeded) != nil, "no job may be given the one before for the last")
	})
}

func TestNoRoomForACopyCostsNoSnapshot(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(open("db", os.O_RDWR), put("db", large("a")), committedSave("step-1")).rest()
		whole := j.contents()
		j.watcher.Staging = "/dev/full"
		j.unseen(putAt("db", 0, "b"), committedSave("step-2"))
		time.Sleep(time.Second)
		require.Error(t, j.SaveNews(t.Context()))
		assert.Equal(t, whole, j.resume().contents())
		j.watcher.Staging = j.root
		assert.Equal(t, j.contents(), j.rest().resume().contents())
	})
}

func TestTheLastSaveOfASuccessOutlastsAnOutage(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(committedSave("step-1")).rest().unseen(committedSave("step-2"))
		back := time.Now().Add(10 * time.Minute)
		j.Mover.Bucket = meddler{j.bucket, func() error {
			if time.Now().Before(back) {
				return io.ErrUnexpectedEOF
			}
			return nil
		}}
		require.NoError(t, j.end(snapshot.Succeeded))
		assert.Equal(t, []string{"step-2", "step-1"}, j.saved())
	})
}

func TestAnotherJobGetsNoOutput(t *testing.T) {
	stories(t, map[string]string{"apart": out, "among the checkpoints": "final/"}, func(t *testing.T, j *job, output string) {
		j.watcher.Output = j.path(output)
		j.play(files(output+"model.pt", "notes", "step-1.pt")).rest()
		other := (&job{t: t}).prepare()
		restored, err := snapshot.Restorer{Mover: j.Mover, Target: snapshot.Disk{Root: other.root}, WithoutOutput: true}.Restore(t.Context(), j.announced[0])
		require.NoError(t, err)
		assert.Equal(t, []string{"notes", "step-1.pt"}, other.names())
		assert.False(t, restored.HasOutput)
	})
}
