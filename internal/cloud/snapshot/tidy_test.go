package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestTidyRemovesOnlyWhatNothingNeeds(t *testing.T) {
	bucket := fixture.NewStore(t, nil).Bucket
	at := func(attempt, sequence int) protocol.Snapshot {
		return protocol.Snapshot{Prefix: protocol.SnapshotPrefix("job", attempt, sequence)}
	}
	manifest := func(attempt, sequence int) string { return manifestName(at(attempt, sequence).Prefix) }
	stays := map[string]bool{
		manifest(1, 1): false, fileName(at(1, 1).Prefix, 0): false, // Replaced.
		manifest(1, 2): true,                                             // Held.
		manifest(1, 3): true, manifest(2, 1): true, manifest(2, 2): true, // Kept.
		manifest(2, 3):              true,                                       // Whole, and its report was lost.
		at(2, 4).Prefix + "parts/a": false,                                      // Cut short.
		manifest(2, 5):              false, fileName(at(2, 5).Prefix, 0): false, // Its agent had begun to prune it.
		at(3, 1).Prefix + "parts/a": true, // Under way.

		protocol.PartPrefix("job", 2) + "a":          false,
		protocol.PartPrefix("job", 3) + "a":          true,
		protocol.PartPrefix("job-2", 1) + "a":        true,
		protocol.SnapshotPrefix("job-2", 1, 1) + "a": true,
	}
	for name := range stays {
		_, err := bucket.Write(t.Context(), name, nil, store.IfAbsent)
		require.NoError(t, err)
	}
	_, err := Hold(t.Context(), bucket, at(1, 2))
	require.NoError(t, err)
	_, err = condemn(t.Context(), bucket, at(2, 5).Prefix)
	require.NoError(t, err)

	require.NoError(t, Tidy(t.Context(), bucket, "job", 2, []protocol.Snapshot{at(2, 2), at(2, 1), at(1, 3)}))
	for name, want := range stays {
		_, err := bucket.Stat(t.Context(), name)
		assert.Equal(t, want, err == nil, name)
	}
}
