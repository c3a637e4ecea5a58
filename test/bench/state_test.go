package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/agent/watch"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

// mostSlowdown is what the rest of a job's state may add to saving a checkpoint, or to starting from one.
const mostSlowdown = 1.2

// BenchmarkNeighbours times a new checkpoint of 1 GB from its commit to the answer, on the shaped link: alone, and
// beside 20,000 unchanged files and three older checkpoints.
func BenchmarkNeighbours(b *testing.B) {
	f := figures{}
	for name, side := range map[string]struct{ files, older int }{"s-alone": {}, "s-beside": {smallFiles.files, 3}} {
		r := newRig(b, shape{"neighbours", side.files, smallFiles.size})
		stop := r.follow()
		var times []float64
		for step := range side.older + 3 {
			r.shaped.Store(step >= side.older)
			if took := r.saveStep(step); step >= side.older {
				times = append(times, took.Seconds())
			}
			require.NoError(b, os.RemoveAll(r.stepDir(step-side.older)))
		}
		stop()
		f[name] = median(times)
		r.shaped.Store(false)
		require.NoError(b, transfer.RemoveAll(b.Context(), r.store, ""))
	}
	assert.LessOrEqual(b, f["s-beside"], mostSlowdown*f["s-alone"])
	f.report(b)
}

// follow saves the rig's folder as an agent would.
func (r *rig) follow() (stop func()) {
	source := watch.New(watch.Options{Checkpoints: r.source, Output: filepath.Join(r.Dir, "output"), Staging: r.Dir, Commits: true})
	saver := snapshot.Saver{
		Mover: transfer.Mover{Bucket: r.store.Bucket, Patience: time.Minute}, Source: source, Warn: func(warning string) { r.b.Log(warning) },
		Prefix:   func(sequence int) string { return protocol.SnapshotPrefix("job", 1, sequence) },
		Announce: func(context.Context, []protocol.Snapshot) error { return nil },
	}
	jobAlive, jobGone := context.WithCancel(r.b.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		saver.Follow(r.b.Context(), jobAlive)
	}()
	return func() {
		jobGone()
		<-done
		source.Close()
	}
}

func (r *rig) stepDir(step int) string { return filepath.Join(r.source, fmt.Sprint("step-", step)) }

func (r *rig) saveStep(step int) time.Duration {
	const shards = 16
	require.NoError(r.b, os.Mkdir(r.stepDir(step), 0o755))
	random := rand.NewChaCha8([32]byte{1, byte(step)})
	for shard := range shards {
		file, err := os.Create(filepath.Join(r.stepDir(step), fmt.Sprint("shard-", shard)))
		require.NoError(r.b, err)
		_, err = io.CopyN(file, random, 1e9/shards)
		require.NoError(r.b, err)
		require.NoError(r.b, file.Close())
	}
	syscall.Sync()
	r.Until("the store is idle", func() bool { return r.underWay.Load() == 0 })
	began := time.Now()
	require.NoError(r.b, os.WriteFile(filepath.Join(r.stepDir(step), snapshot.CommitFile), nil, 0o644))
	r.Until("it is saved", func() bool {
		_, err := os.Stat(filepath.Join(r.stepDir(step), snapshot.SavedFile))
		return err == nil
	})
	return time.Since(began)
}

// The older checkpoints share the newest one's file, so that they take no room here. A restore could not tell.
const hoardingJob = `
keep: newest
run: |
  [ "$MAYFLY_ATTEMPT" = 1 ] || exec test -s "$MAYFLY_RESUME_FROM/weights"
  head -c 500000000 /dev/urandom > weights
  mkdir all
  for step in $(seq 0 %d); do mkdir all/step-$step; ln weights all/step-$step; touch all/step-$step/.mayfly-commit; done
  mv all "$MAYFLY_CHECKPOINT_DIR"; sync
  sleep 600`

// BenchmarkKeepNewest times a preempted job's second attempt up to its command, with no superseded checkpoints and with 200.
func BenchmarkKeepNewest(b *testing.B) {
	c := harness.New(b)
	c.Env = append(c.Env, "MAYFLY_LOCAL_AGENT="+harness.Binary("mayfly-agent"))
	times := map[int][]float64{}
	for turn := range repeats {
		for _, superseded := range []int{0, 200} {
			id := fmt.Sprintf("job-%d-%d", superseded, turn)
			c.Submit(id, fmt.Sprintf(hoardingJob, superseded))
			c.Await(id, "has saved", func(s harness.Status) bool { return s.Checkpoint.Path == fmt.Sprint("all/step-", superseded) })
			syscall.Sync()
			c.Do("local", "preempt", id, "--notice", "0s")
			second := harness.Decode[struct {
				Attempts []struct {
					StartedAt time.Time `json:"started_at"`
					CommandAt time.Time `json:"command_at"`
				}
			}](b, c.Do("wait", "--json", id)).Attempts[1]
			times[superseded] = append(times[superseded], second.CommandAt.Sub(second.StartedAt).Seconds())
		}
	}
	f := figures{"s-with-none": median(times[0]), "s-with-200": median(times[200])}
	assert.LessOrEqual(b, f["s-with-200"], mostSlowdown*f["s-with-none"])
	f.report(b)
}
