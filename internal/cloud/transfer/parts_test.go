package transfer_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/test/fixture"
)

const partSize = 1000

// rig is a mover with tiny parts, whose requests are counted and can be spoiled.
type rig struct {
	transfer.Mover
	t        *testing.T
	progress atomic.Int64

	mu     sync.Mutex
	counts map[string]int
	// spoil, if set, takes the requests in the store's place. nth counts those of its kind, from 1.
	spoil func(kind string, nth int) fixture.Link
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, counts: map[string]int{}}
	r.Mover = transfer.Mover{
		Bucket: fixture.NewStoreBehind(t, r.pass).Bucket, Scratch: "parts/", Patience: time.Minute,
		Tuning: transfer.Tuning{Streams: 16, MinPart: partSize}, Progress: func(bytes int64) { r.progress.Add(bytes) },
	}
	return r
}

func (r *rig) pass(w http.ResponseWriter, request *http.Request, service http.Handler) {
	kind := "other"
	switch path := request.URL.Path; {
	case strings.HasPrefix(path, "/upload"):
		kind = "upload"
	case strings.HasSuffix(path, "/compose"):
		kind = "compose"
	case request.URL.Query().Get("alt") == "media":
		kind = "download"
	}
	r.mu.Lock()
	r.counts[kind]++
	var link fixture.Link
	if r.spoil != nil {
		link = r.spoil(kind, r.counts[kind])
	}
	r.mu.Unlock()
	if link == nil {
		service.ServeHTTP(w, request)
		return
	}
	link(w, request, service)
}

// from starts the counts again, and spoils some requests of one kind.
func (r *rig) from(kind string, which func(nth int) bool, link fixture.Link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts = map[string]int{}
	r.progress.Store(0)
	r.spoil = func(k string, nth int) fixture.Link {
		if k != kind || !which(nth) {
			return nil
		}
		return link
	}
}

func (r *rig) recount() { r.from("", nil, nil) }

func (r *rig) count(kind string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[kind]
}

func third(nth int) bool { return nth == 3 }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func (r *rig) put(data []byte, name string) transfer.Sum {
	sum, err := r.PutBytes(r.t.Context(), data, name)
	require.NoError(r.t, err)
	return sum
}

func (r *rig) object() store.Object {
	object, err := r.Stat(r.t.Context(), "file")
	require.NoError(r.t, err)
	return object
}

// holds reads an object in one request, as any client would.
func (r *rig) holds(name string, want []byte) {
	got, _, err := r.Bucket.Read(r.t.Context(), name)
	require.NoError(r.t, err)
	assert.True(r.t, bytes.Equal(want, got), "the content of %s", name)
	parts, err := r.Files(r.t.Context(), "parts/")
	require.NoError(r.t, err)
	assert.Empty(r.t, parts)
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func loseReply(_ http.ResponseWriter, r *http.Request, service http.Handler) {
	service.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func flipInRequest(w http.ResponseWriter, r *http.Request, service http.Handler) {
	body, _ := io.ReadAll(r.Body)
	body[len(body)-partSize/2] ^= 1
	r.Body = io.NopCloser(bytes.NewReader(body))
	service.ServeHTTP(w, r)
}

func editReply(edit func(body []byte) []byte) fixture.Link {
	return func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		reply := httptest.NewRecorder()
		service.ServeHTTP(reply, r)
		for key, values := range reply.Header() {
			w.Header()[key] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = w.Write(edit(reply.Body.Bytes()))
	}
}

var (
	flipInReply = editReply(func(body []byte) []byte { body[0] ^= 1; return body })
	halfAReply  = editReply(func(body []byte) []byte { return body[:len(body)/2] })
)

func TestAFileOfAnySizeGoesUpInPartsAndComesBack(t *testing.T) {
	for _, c := range []struct{ size, parts, composes int }{
		{0, 1, 0}, {partSize, 1, 0}, {partSize + 1, 2, 1}, {32 * partSize, 32, 1}, {33 * partSize, 33, 3}, {100*partSize - 1, 100, 5},
	} {
		r, data := newRig(t), noise(c.size)
		sum := r.put(data, "file")
		assert.Equal(t, []int{c.parts, c.composes}, []int{r.count("upload"), r.count("compose")}, c.size)
		assert.Equal(t, crc32.Checksum(data, store.Castagnoli), sum.CRC32C)
		r.holds("file", data)

		r.recount()
		got, err := r.GetBytes(t.Context(), r.object())
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got))
		assert.Equal(t, c.parts, r.count("download"))
	}
}

func TestOnlyThePartThatFailedIsSentAgain(t *testing.T) {
	for name, link := range map[string]fixture.Link{"cut": hangUp, "reply lost": loseReply, "damaged": flipInRequest} {
		r, data := newRig(t), noise(10*partSize)
		r.from("upload", third, link)
		r.put(data, "file")
		assert.Equal(t, 11, r.count("upload"), name)
		assert.EqualValues(t, len(data), r.progress.Load(), name)
		r.holds("file", data)
	}
}

func TestAJoinWhoseReplyIsLostHasSucceeded(t *testing.T) {
	r, data := newRig(t), noise(40*partSize)
	r.from("compose", func(nth int) bool { return nth%2 == 1 }, loseReply)
	r.put(data, "file")
	r.holds("file", data)
}

func TestADownloadGetsOverABadLink(t *testing.T) {
	for name, c := range map[string]struct {
		link     fixture.Link
		requests int
	}{"cut": {hangUp, 11}, "cut half way": {halfAReply, 11}, "damaged": {flipInReply, 20}} {
		r, data := newRig(t), noise(10*partSize)
		r.put(data, "file")
		r.from("download", third, c.link)
		got, err := r.GetBytes(t.Context(), r.object())
		require.NoError(t, err, name)
		assert.True(t, bytes.Equal(data, got), name)
		assert.Equal(t, c.requests, r.count("download"), name)
		assert.EqualValues(t, len(data), r.progress.Load(), name)
	}
}

func TestAnObjectThatIsNotTheOneExpectedIsRefused(t *testing.T) {
	r, data := newRig(t), noise(10*partSize)
	r.put(data, "file")
	expected := r.object()
	expected.Generation = store.Always
	for name, content := range map[string][]byte{"other": noise(10*partSize + 1)[1:], "longer": append(data, 0), "shorter": data[:len(data)-1]} {
		r.put(content, "file")
		root, _ := inner(t)
		require.ErrorIs(t, r.Download(t.Context(), expected, root, "copy"), transfer.ErrChecksum, name)
		left, err := os.ReadDir(root.Name())
		require.NoError(t, err)
		assert.Empty(t, left, name)
	}
}

// interrupt leaves a download of the object with exactly six parts done.
func (r *rig) interrupt(root *os.Root) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	r.from("download", func(nth int) bool { return nth > 6 }, func(_ http.ResponseWriter, request *http.Request, _ http.Handler) {
		cancel()
		<-request.Context().Done()
	})
	oneStream := r.Mover
	oneStream.Tuning.Streams = 1
	require.ErrorIs(r.t, oneStream.Download(ctx, r.object(), root, "copy"), context.Canceled)
	assert.NoFileExists(r.t, filepath.Join(root.Name(), "copy"))
	r.recount()
}

func TestADownloadResumes(t *testing.T) {
	data := noise(10 * partSize)
	for name, c := range map[string]struct {
		meanwhile func(r *rig, partial string)
		requests  int
	}{
		"where it was":        {func(*rig, string) {}, 4},
		"with another tuning": {func(r *rig, _ string) { r.Tuning.MinPart *= 3 }, 4},
		"of a new object":     {func(r *rig, _ string) { r.put(data, "file") }, 10},
		"whose parts were lost in a power cut": {func(r *rig, partial string) {
			content, err := os.ReadFile(partial)
			require.NoError(r.t, err)
			clear(content[:partSize])
			require.NoError(r.t, os.WriteFile(partial, content, 0o600))
		}, 4 + 10},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put(data, "file")
			root, _ := inner(t)
			r.interrupt(root)
			partial, err := filepath.Glob(filepath.Join(root.Name(), ".mayfly-partial-*"))
			require.NoError(t, err)
			require.Len(t, partial, 1)
			c.meanwhile(r, partial[0])

			require.NoError(t, r.Download(t.Context(), r.object(), root, "copy"))
			assert.Equal(t, c.requests, r.count("download"))
			got, err := root.ReadFile("copy")
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
			assert.NoFileExists(t, partial[0])
		})
	}
}

func TestTwoDownloadsToOnePathDoNotMix(t *testing.T) {
	r := newRig(t)
	r.Tuning.Streams = 1
	slow, quick := noise(4*partSize), bytes.Repeat([]byte("q"), 4*partSize)
	r.put(slow, "file")
	r.put(quick, "other")
	other, err := r.Stat(t.Context(), "other")
	require.NoError(t, err)
	root, _ := inner(t)
	holds := func(want []byte) {
		got, err := root.ReadFile("copy")
		assert.True(t, err == nil && bytes.Equal(want, got))
	}
	// All of the second download happens while the first is half done.
	var began atomic.Bool
	second := make(chan error, 1)
	r.from("download", func(nth int) bool { return nth == 3 }, func(w http.ResponseWriter, request *http.Request, service http.Handler) {
		if !began.Swap(true) {
			second <- r.Download(t.Context(), other, root, "copy")
			holds(quick)
		}
		service.ServeHTTP(w, request)
	})
	require.NoError(t, r.Download(t.Context(), r.object(), root, "copy"))
	require.True(t, began.Load())
	require.NoError(t, <-second)
	holds(slow)
	assert.Len(t, contents(t, root), 1)
}

// The digest does not depend on the parts only if they are whole blocks, as real ones are.
const block = 256 << 10

// selfChecked ends in its own checksum, as a Zarr chunk does. All of one size have the same CRC32C.
func selfChecked(last byte) []byte {
	data := append(noise(3*block), last)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, store.Castagnoli))
}

func TestStorageCopiesWhatItHasAlready(t *testing.T) {
	r := newRig(t)
	r.Tuning.MinPart, r.Earlier = block, transfer.Catalog{}
	old, changed := selfChecked(1), selfChecked(2)
	sum := r.put(old, "old")
	r.Earlier.Add("old", sum)

	r.recount()
	r.Tuning.MinPart = 2 * block
	assert.Equal(t, sum, r.put(old, "same"))
	assert.Zero(t, r.count("upload"))
	require.NoError(t, r.Bucket.Delete(t.Context(), "old"))
	r.holds("same", old)

	r.put(old, "after the first has gone")
	r.holds("after the first has gone", old)

	r.Earlier = transfer.Catalog{}
	r.Earlier.Add("same", sum)
	require.Equal(t, sum.CRC32C, r.put(changed, "changed").CRC32C)
	r.holds("changed", changed)
}

func TestAFileThatIsThereIsNotFetchedAgain(t *testing.T) {
	r := newRig(t)
	r.Tuning.MinPart = block
	root, _ := inner(t)
	for i, c := range []struct {
		content  []byte
		requests int
	}{{selfChecked(1), 4}, {selfChecked(1), 0}, {selfChecked(2), 4}} {
		r.put(c.content, "file")
		r.recount()
		require.NoError(t, r.Download(t.Context(), r.object(), root, "copy"))
		assert.Equal(t, c.requests, r.count("download"), i)
		got, err := root.ReadFile("copy")
		require.NoError(t, err)
		assert.True(t, bytes.Equal(c.content, got), i)
	}
}

func TestFilesShareTheStreams(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.Tuning.Streams = 4
	for i := range 5 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), noise(3*partSize), 0o644))
	}
	var underWay atomic.Int64
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	r.from("upload", func(int) bool { return true }, func(w http.ResponseWriter, request *http.Request, service http.Handler) {
		count := underWay.Add(1)
		assert.LessOrEqual(t, count, int64(4))
		if count == 4 {
			fill()
		}
		<-full
		editReply(func(body []byte) []byte { underWay.Add(-1); return body })(w, request, service)
	})
	files, err := transfer.ListTree(dir, nil)
	require.NoError(t, err)
	require.NoError(t, r.UploadFiles(t.Context(), dir, files, "out/", nil))
	assert.Equal(t, 15, r.count("upload"))
}

func TestAPathThatIsTooLongForStorageIsShortened(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.Patience = 0
	deep := filepath.Join(dir, strings.Repeat(strings.Repeat("d", 200)+"/", 6))
	require.NoError(t, os.MkdirAll(deep, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(deep, "model"), noise(10), 0o644))
	files, err := transfer.ListTree(dir, nil)
	require.NoError(t, err)
	var warning string
	require.NoError(t, r.UploadFiles(t.Context(), dir, files, "out/", func(message string) { warning = message }))
	stored, err := r.Files(t.Context(), "out/")
	require.NoError(t, err)
	require.Len(t, stored, 1)
	assert.Contains(t, warning, strings.TrimPrefix(stored[0].Name, "out/"))
}
