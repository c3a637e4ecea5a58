package proctree

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUseCountsChildrenThatHaveEnded(t *testing.T) {
	job := startJob(t, `head -c 3000000 /dev/zero > file
		bash -c 'until read -r -a stat < /proc/$$/stat; (( stat[13] + stat[14] >= 10 )); do :; done'
		echo yes > done; sleep 600; exit`)
	job.await("done")
	use, known := job.Use()
	require.True(t, known)
	assert.GreaterOrEqual(t, use.Bytes, int64(6e6))
	assert.GreaterOrEqual(t, use.CPU, 9*Tick)
	assert.Less(t, use.CPU, 10*time.Second)
}
