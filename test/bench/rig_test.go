package bench

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/test/fixture"
	"mayfly.dev/mayfly/test/harness"
)

// shape is a folder of files that have one size.
type shape struct {
	name  string
	files int
	size  int64
}

func (s shape) bytes() float64 { return float64(s.files) * float64(s.size) }

// rig is a store, and a folder of random bytes to move through it.
type rig struct {
	*harness.Cloud
	shape
	link
	b      *testing.B
	store  fixture.Store
	source string
	// sums holds the CRC32C of each file by its name.
	sums map[string]uint32
	// limit, unless it is zero, is when a run is stopped and credited with its rate so far.
	limit time.Duration
}

// mostRandom spares the disk: the rest of a larger file is a hole.
const mostRandom = 4e9

func newRig(b *testing.B, s shape) *rig {
	r := &rig{Cloud: harness.New(b), shape: s, b: b, sums: map[string]uint32{}}
	r.all, r.source = newLimiter(linkRate), filepath.Join(r.Dir, "source")
	r.storeInMemory()
	r.Env = append(r.Env, toolEnv(r.Cloud, r.store.Access.Endpoint)...)
	require.NoError(b, os.MkdirAll(filepath.Join(r.source, "data"), 0o755))
	random := rand.NewChaCha8([32]byte{})
	for i := range s.files {
		name, sum := fmt.Sprintf("part-%05d", i), crc32.New(store.Castagnoli)
		file, err := os.Create(filepath.Join(r.source, "data", name))
		require.NoError(b, err)
		_, err = io.CopyN(io.MultiWriter(file, sum), random, min(s.size, mostRandom))
		require.NoError(b, errors.Join(err, file.Truncate(s.size)))
		_, err = io.Copy(sum, file)
		require.NoError(b, err)
		require.NoError(b, file.Close())
		r.sums[name] = sum.Sum32()
	}
	syscall.Sync() // So that no run pays for these writes.
	return r
}

// storeInMemory keeps the store off the disk, which is its clients'.
func (r *rig) storeInMemory() {
	dir, err := os.MkdirTemp("/dev/shm", "mayfly-bench-")
	require.NoError(r.b, err)
	r.b.Cleanup(func() {
		// The store holds open the sessions of a peer that was stopped.
		unfinished, _ := filepath.Glob(filepath.Join(dir, "incoming", "*"))
		for _, path := range unfinished {
			require.NoError(r.b, os.Truncate(path, 0))
		}
		require.NoError(r.b, os.RemoveAll(dir))
	})
	r.store = fixture.NewStoreIn(r.b, dir, r.pass)
}

// timing is how one transfer went.
type timing struct {
	bytesPerSecond float64
	cpu            time.Duration
	stopped        bool
	// peakMB is known for Mayfly alone.
	peakMB float64
}

// seed stores the folder as plain objects, so that all tools download the same.
func (r *rig) seed() {
	files, err := transfer.ListTree(r.source, nil)
	require.NoError(r.b, err)
	require.NoError(r.b, transfer.Mover{Bucket: r.store.Bucket}.UploadFiles(r.b.Context(), r.source, files, "seed/", nil))
}

// roundTrip uploads and downloads once, and checks what arrives each way.
func (r *rig) roundTrip(t tool) (up, down timing) {
	from, copied := "seed", filepath.Join(r.Dir, "copy")
	if t == snapshots {
		from = "up"
		r.Write("source/data/"+snapshot.CommitFile, "")
	}
	up = r.time(t.up, r.source, "up")
	for _, marker := range []string{snapshot.CommitFile, snapshot.SavedFile} {
		require.NoError(r.b, os.RemoveAll(filepath.Join(r.source, "data", marker)))
	}
	if t != snapshots {
		if !up.stopped {
			require.Equal(r.b, r.sums, r.storedSums("up/data/"), t.name)
		}
		r.clearStore()
	}

	require.NoError(r.b, os.Mkdir(copied, 0o755))
	if down = r.time(t.down, copied, from); !down.stopped {
		require.Equal(r.b, r.sums, r.copiedSums(filepath.Join(copied, "data")), t.name)
	}
	require.NoError(r.b, os.RemoveAll(copied))
	r.clearStore()
	return up, down
}

// time runs a command line, from the start of its process to its exit.
func (r *rig) time(command, dir, prefix string) timing {
	p := r.Command("bash", "-c", `PATH=$0:$PATH; exec env `+command, harness.Binary(""))
	p.Env = slices.Concat(p.Env, []string{"DIR=" + dir, "PREFIX=" + prefix, "CLOUDSDK_CONFIG=" + r.b.TempDir()})
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.moved.Store(0)
	r.firstData.Store(0)
	r.shaped.Store(r.limit > 0)
	defer r.shaped.Store(false)

	began, atLimit := time.Now(), make(chan timing, 1)
	require.NoError(r.b, p.Start())
	if r.limit > 0 {
		defer time.AfterFunc(r.limit, func() {
			// Its start-up and its end are left out, and its headers count as data, all in its favour.
			atLimit <- timing{bytesPerSecond: float64(r.moved.Load()) / time.Since(time.Unix(0, r.firstData.Load())).Seconds(), stopped: true}
			_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // It may have just ended.
		}).Stop()
	}
	result := p.Result()
	took := time.Since(began)
	r.Until("the store is idle", func() bool { return r.underWay.Load() == 0 })
	if result.Status < 0 && len(atLimit) > 0 {
		return <-atLimit
	}
	require.Zero(r.b, result.Status, "%s\n%s", command, result.Stderr)
	kibibytes, _ := strconv.ParseFloat(result.Stdout, 64) // The peers print none.
	return timing{bytesPerSecond: r.bytes() / took.Seconds(), cpu: p.ProcessState.UserTime() + p.ProcessState.SystemTime(), peakMB: kibibytes * 1024 / 1e6}
}

func (r *rig) objects(prefix string) []store.Object {
	objects, err := store.Collect(r.store.List(r.b.Context(), prefix, ""))
	require.NoError(r.b, err)
	return objects
}

func (r *rig) storedSums(prefix string) map[string]uint32 {
	sums := map[string]uint32{}
	for _, object := range r.objects(prefix) {
		sums[strings.TrimPrefix(object.Name, prefix)] = object.CRC32C
	}
	return sums
}

func (r *rig) copiedSums(dir string) map[string]uint32 {
	paths, err := filepath.Glob(filepath.Join(dir, "part-*"))
	require.NoError(r.b, err)
	sums := map[string]uint32{}
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(r.b, err)
		sum := crc32.New(store.Castagnoli)
		_, err = io.Copy(sum, file)
		require.NoError(r.b, err)
		require.NoError(r.b, file.Close())
		sums[filepath.Base(path)] = sum.Sum32()
	}
	return sums
}

// clearStore leaves only the seed.
func (r *rig) clearStore() {
	for _, prefix := range []string{"up/", "gcloud/"} {
		require.NoError(r.b, transfer.Remove(r.b.Context(), r.store, r.objects(prefix)))
	}
}

// medianTrip is the middle of three round trips, figure by figure.
func (r *rig) medianTrip(t tool) (up, down timing) {
	var ups, downs [3]timing
	for i := range ups {
		ups[i], downs[i] = r.roundTrip(t)
	}
	return medianRun(ups), medianRun(downs)
}

func medianRun(runs [3]timing) timing {
	a, b, c := runs[0], runs[1], runs[2]
	return timing{
		bytesPerSecond: median([]float64{a.bytesPerSecond, b.bytesPerSecond, c.bytesPerSecond}),
		cpu:            median([]time.Duration{a.cpu, b.cpu, c.cpu}),
		peakMB:         median([]float64{a.peakMB, b.peakMB, c.peakMB}),
		stopped:        a.stopped || b.stopped || c.stopped,
	}
}
