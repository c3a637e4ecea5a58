package counters

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheKernelsCounters(t *testing.T) {
	dir := t.TempDir()
	_, cpuKnown := Proc(dir).CPU()
	_, networkKnown := Proc(dir).NetworkBytes()
	assert.False(t, cpuKnown || networkKnown, "a missing file is not zero")

	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "net"), 0o700))
	write("stat", "cpu  100 20 3 90000 5000 0 7 60 0 0\ncpu0 1 2 3 4\n")
	write("net/dev", `Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
     lo: 9000000 1 0 0 0 0 0 0 9000000 1 0 0 0 0 0 0
docker0: 9000000 1 0 0 0 0 0 0 9000000 1 0 0 0 0 0 0
enp0s12:1000 1 0 0 0 0 0 0 200 1 0 0 0 0 0 0
   eth1: 30 1 0 0 0 0 0 0 4 1 0 0 0 0 0 0
`)
	cpu, cpuKnown := Proc(dir).CPU()
	network, networkKnown := Proc(dir).NetworkBytes()
	assert.True(t, cpuKnown && networkKnown)
	assert.Equal(t, 1230*time.Millisecond, cpu)
	assert.Equal(t, int64(1234), network)
}
