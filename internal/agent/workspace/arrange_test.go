//go:build unix

package workspace

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRestoredFilesChangeInTheOrderOfTheirWriting(t *testing.T) {
	dir, names := t.TempDir(), []string{"epoch_9", "epoch_10", "epoch_11"}
	for i := len(names) - 1; i >= 0; i-- {
		require.NoError(t, os.WriteFile(filepath.Join(dir, names[i]), nil, 0o644))
		require.NoError(t, os.Chtimes(filepath.Join(dir, names[i]), time.Time{}, time.Unix(int64(1e9+i), 0)))
	}
	touchInOrder(dir)
	var before unix.Stat_t
	for i, name := range names {
		var file unix.Stat_t
		require.NoError(t, unix.Lstat(filepath.Join(dir, name), &file))
		assert.Greater(t, file.Ctim.Nano(), before.Ctim.Nano(), name)
		assert.Equal(t, time.Unix(int64(1e9+i), 0).UnixNano(), file.Mtim.Nano())
		before = file
	}
}
