package store_test

import (
	"bytes"
	"flag"
	"hash/crc32"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/test/fixture"
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, store.Castagnoli) }

func TestJoinedChecksumsAreThatOfTheWhole(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SliceOf(rapid.Byte()).Draw(t, "first")
		second := bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "second"), rapid.IntRange(0, 5000).Draw(t, "times"))
		require.Equal(t, checksum(append(first, second...)), store.JoinCRC32C(checksum(first), checksum(second), int64(len(second))))
	})
}

func TestAStreamThatStallsIsGivenUp(t *testing.T) {
	store.SetStallLimit(t, 100*time.Millisecond)
	s := fixture.NewStoreBehind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Length", "2")
			_, _ = w.Write([]byte("a"))
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	})
	_, err := s.Upload(t.Context(), store.Object{Name: "up"}, bytes.NewReader(nil), store.Always)
	require.ErrorContains(t, err, "stalled")
	content, err := s.Open(t.Context(), "down", store.Always, 0, store.ToEnd)
	if err == nil {
		defer content.Close()
		_, err = io.ReadAll(content)
	}
	require.ErrorContains(t, err, "stalled")
}

func TestNoObjectIsLeftWithAWrongChecksum(t *testing.T) {
	s, ctx := fixture.NewStore(t, nil), t.Context()
	_, err := s.Upload(ctx, store.Object{Name: "part", CRC32C: checksum([]byte("ab"))}, bytes.NewReader([]byte("aB")), store.Always)
	require.ErrorContains(t, err, "CRC32C")
	_, err = s.Write(ctx, "part", []byte("ab"), store.IfAbsent)
	require.NoError(t, err)

	twice := store.Sources{Names: []string{"part", "part"}}
	require.ErrorContains(t, s.Compose(ctx, store.Object{Name: "whole", CRC32C: 1}, twice, store.Always), "CRC32C")
	twice.Delete = true
	require.NoError(t, s.Compose(ctx, store.Object{Name: "whole", CRC32C: checksum([]byte("abab"))}, twice, store.IfAbsent))
	whole, _, err := s.Read(ctx, "whole")
	require.NoError(t, err)
	assert.Equal(t, "abab", string(whole))
	_, err = s.Stat(ctx, "part")
	require.ErrorIs(t, err, store.ErrNotFound)
}
