package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASharedFileThatATaskHasWrittenToIsNotHandedOn(t *testing.T) {
	dir := t.TempDir()
	shared, first := filepath.Join(dir, "shared"), filepath.Join(dir, "first")
	require.NoError(t, os.WriteFile(shared, []byte("input"), 0o644))
	info, err := os.Stat(shared)
	require.NoError(t, err)
	file := fetchedFile{"/data", info}
	require.NoError(t, file.copyOrLink(shared, first, false))
	require.NoError(t, os.WriteFile(first, []byte("changed"), 0o644))
	require.ErrorContains(t, file.copyOrLink(shared, filepath.Join(dir, "second"), false), `a task has written to "data"`)
}
