package client

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestALogWindowGoesOnFromItsCursorAndStaysBounded(t *testing.T) {
	objects, query := fixture.NewStore(t, nil).Bucket, LogQuery{ID: "job", FirstAttempt: 1, LastAttempt: 2}
	write := func(attempt int, offset int64, text string) {
		_, err := objects.Write(t.Context(), protocol.LogChunkName(protocol.LogPrefix("job", attempt, 0), offset), []byte(text), store.IfAbsent)
		require.NoError(t, err)
	}
	next := func() (text string, skipped bool) {
		window, err := readWindow(t.Context(), objects, query)
		require.NoError(t, err)
		for _, chunk := range window.Chunks {
			text += string(chunk.Data)
		}
		query.After = window.Cursor
		return text, window.Skipped
	}
	write(1, 0, "a")
	text, skipped := next()
	assert.Equal(t, "a", text)
	assert.False(t, skipped)

	write(1, 1, "b")
	write(2, 0, "c")
	text, _ = next()
	assert.Equal(t, "bc", text)
	text, _ = next()
	assert.Empty(t, text)

	write(2, 1, strings.Repeat("x", 2*windowBytes)+"end")
	text, skipped = next()
	assert.Len(t, text, windowBytes)
	assert.True(t, skipped && strings.HasSuffix(text, "end"))
}
