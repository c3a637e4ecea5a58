//go:build linux

package watch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
)

const chunks, chunkSize, largestPack = 200, 50_000, 2 << 20

// manyFiles writes many small files, an empty one and a large one.
func manyFiles(dir string) script {
	calls := slices.Concat(write(dir+"/empty", ""), write(dir+"/frozen", large("f")))
	for i := range chunks {
		calls = append(calls, write(fmt.Sprint(dir, "/chunk-", i), strings.Repeat(string(rune('0'+i%64))+fmt.Sprintf("%04d", i), chunkSize/5))...)
	}
	return calls
}

func TestSmallFilesTravelInPacks(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.unseen(manyFiles("step-1"), commit("step-1")).rest()
		assert.Less(t, len(j.objects("")), chunks/10)
		assert.True(t, assert.ObjectsAreEqual(j.contents(), j.resume().contents()))

		pack := j.objects(j.announced[0].Prefix + "packs/")[0]
		_, err := j.bucket.Write(t.Context(), pack.Name, bytes.Repeat([]byte{255}, int(pack.Size)), store.Always)
		require.NoError(t, err)
		_, err = snapshot.Restorer{Mover: j.Mover, Target: snapshot.Disk{Root: t.TempDir()}}.Restore(t.Context(), j.announced[0])
		require.ErrorIs(t, err, snapshot.ErrDamaged)
	})
}

func TestEachVersionOfAFileCrossesTheLinkOnce(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		rows := strings.Repeat("a row\n", 1<<20)
		j.unseen(manyFiles("data"), appendTo(out+"rows", rows), write("step-1/base", large("b")), committedSave("step-1")).rest()
		before, first := j.bucket.Uploaded, j.announced[0]
		require.Greater(t, before, int64(chunks*chunkSize+len(rows)))

		// The next attempt knows what is stored from its restore.
		next := j.resume().unseen(appendTo(out+"rows", "one more\n"), write("step-2/base", large("b")), committedSave("step-2")).rest()
		require.Equal(t, []string{"step-2"}, next.saved())
		assert.LessOrEqual(t, j.bucket.Uploaded-before, int64(largestPack), "the pack with the new file")

		require.NoError(t, transfer.RemoveAll(t.Context(), j.bucket, first.Prefix))
		assert.True(t, assert.ObjectsAreEqual(next.contents(), next.resume().contents()), "no snapshot depends on another")
	})
}

func TestKeepNewestLeavesOutOnlyWhatNothingRefersTo(t *testing.T) {
	stories(t, map[string]script{
		"a link":              symlink("best", "step-2"),
		"a pointer":           write("best.txt", "/mayfly/job/checkpoints/step-2\n"),
		"the newest's state":  write("step-30/trainer.json", `{"best_model_checkpoint": "/x/step-2", "loss": 3}`),
		"a best step":         write(out+"summary.json", `{"best_step": 2}`),
		"the newest's pickle": write("step-30/callbacks.pt", torchFile("/x/step-2", 0)),
		"a pickled best step": write("step-30/callbacks.pt", torchFile("best_step", 2)),
	}, func(t *testing.T, j *job, reference script) {
		for _, dir := range []string{"step-1", "step-2", "step-3"} {
			j.play(committedSave(dir), appendTo("train.log", "saved "+dir+"\n"))
		}
		j.play(reference, committedSave("step-30")).rest()
		assert.Equal(t, int64(2*len("step-1")), j.announced[0].SupersededBytes)
		j.KeepNewest = true
		kept := filter(j.play(files(out+"more")).rest().resume().names(), func(name string) bool { return strings.HasSuffix(name, "/state") })
		assert.Equal(t, []string{"step-2/state", "step-30/state"}, kept)
	})
}

func TestNumberedResultsAreNeverSuperseded(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.watcher.Output, j.KeepNewest = j.path("."), true
		j.play(files("vectors_1.pt", "vectors_2.pt", "vectors_3.pt")).rest()
		assert.Len(t, j.resume().names(), 3)
	})
}

// slowLink takes a second for each 100 kB, on one stream.
type slowLink struct {
	transfer.Bucket
	turn chan struct{}
}

func (l slowLink) Upload(ctx context.Context, object store.Object, content io.Reader, match store.Generation) (store.Generation, error) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	select {
	case <-time.After(time.Duration(object.Size) * 10 * time.Microsecond):
		return l.Bucket.Upload(ctx, object, content, match)
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// overSlowLink leaves the kernel's events out, as a virtual clock cannot wait for them.
func overSlowLink(j *job) {
	j.watcher.events.listening.Do(func() {})
	j.Mover.Bucket = slowLink{j.bucket, make(chan struct{}, 1)}
}

func heavySave(step int) script {
	dir := fmt.Sprint("step-", step)
	return slices.Concat(write(dir+"/weights", strings.Repeat(large(fmt.Sprint(step)), 3)), commit(dir))
}

func TestSavesThatOutrunTheLinkAreSkippedAndCaughtUpWith(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		overSlowLink(j)
		j.unseen(heavySave(1)).rest().unseen(heavySave(2), heavySave(3), write("best", "step-3"), heavySave(4))
		j.idle(time.Second)
		assert.Equal(t, []string{"step-2"}, j.announced[0].Skipped)
		assert.Equal(t, []string{"best", "step-1/weights", "step-3/weights", "step-4/weights"}, j.resume().names())

		assert.Equal(t, j.names(), j.rest().resume().names())
		assert.Empty(t, j.announced[0].Skipped)
	})
}

func TestOnANoticeTheNewestCheckpointGoesFirst(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		overSlowLink(j)
		j.unseen(heavySave(1)).rest().unseen(heavySave(2))
		go func() {
			time.Sleep(2 * time.Second)
			j.watcher.Signalling(snapshot.Stopped)
			j.unseen(heavySave(3))
		}()
		j.idle(time.Second)
		assert.Equal(t, []string{"step-1"}, j.saved(), "the upload of step 2 gave way")
		j.look()
		assert.Equal(t, []string{"step-3", "step-1"}, j.saved())
		assert.Equal(t, j.names(), j.preempt().resume().names(), "with time left, the rest follows")
	})
}

func TestTheEndOfASaveIsLookedAtThoughTheLooksDuringItUsedUpTheirShare(t *testing.T) {
	w := New(Options{Checkpoints: t.TempDir(), Output: t.TempDir()})
	defer w.Close()
	w.Look(nil)
	file, err := os.Create(filepath.Join(w.Checkpoints, "model.pt"))
	require.NoError(t, err)
	w.events.control(w.events.drain)
	assert.Zero(t, w.events.finishedAt, "it is still being written")

	require.NoError(t, file.Close())
	w.looksPaidAt = time.Now().Add(saveCredit)
	w.Await(t.Context())
	assert.Greater(t, time.Until(w.looksPaidAt), lookCredit, "it has not waited for its share")
}
