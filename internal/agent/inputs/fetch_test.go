package inputs

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/test/fixture"
)

func TestAnEmptyObjectIsAFolderIfOthersLieUnderIt(t *testing.T) {
	mover := transfer.Mover{Bucket: fixture.NewStore(t, nil).Bucket}
	for _, name := range []string{"marked", "marked/a", "empty", "empty-too", "vacant/"} {
		_, err := mover.Bucket.Write(t.Context(), name, nil, store.Always)
		require.NoError(t, err)
	}
	root, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	defer root.Close()
	for _, name := range []string{"marked", "empty", "vacant"} {
		require.NoError(t, fetchInput(t.Context(), mover, name, root, name))
	}
	assert.FileExists(t, root.Name()+"/marked/a")
	assert.FileExists(t, root.Name()+"/empty")
	assert.DirExists(t, root.Name()+"/vacant")
	require.ErrorIs(t, fetchInput(t.Context(), mover, "absent", root, "absent"), store.ErrNotFound)
}
