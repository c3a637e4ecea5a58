package client

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestAGlimpseOfOneEndlessLineReadsOnlyItsEnd(t *testing.T) {
	log := Log{objects: fixture.NewStore(t, nil).Bucket, prefix: protocol.LogPrefix("job", 1, 0)}
	bar := bytes.Repeat([]byte("\r50%"), 150_000)
	for i := range int64(4) {
		_, err := log.objects.Write(t.Context(), protocol.LogChunkName(log.prefix, i*int64(len(bar))), bar, store.IfAbsent)
		require.NoError(t, err)
	}
	glimpse, err := log.Glimpse(t.Context(), 10)
	require.NoError(t, err)
	assert.Len(t, glimpse, 2)
	whole, err := log.tail(t.Context(), 10, math.MaxInt64)
	require.NoError(t, err)
	assert.Len(t, whole, 4)
}
