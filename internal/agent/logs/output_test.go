package logs

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

var gapNote = regexp.MustCompile(`\n\[mayfly: (\d+) bytes of output are dropped here: [^\n]+\]\n`)

// counting is output in which no stretch repeats.
func counting(size int) []byte {
	var text []byte
	for n := 0; len(text) < size; n++ {
		text = append(strconv.AppendInt(text, int64(n), 10), ' ')
	}
	return text[:size]
}

// requireFaithful checks that a log is what was printed, but for the gaps that it owns up to, and returns their size.
func requireFaithful(t require.TestingT, printed, log []byte) (dropped int) {
	for {
		note := gapNote.FindSubmatchIndex(log)
		if note == nil {
			require.Equal(t, string(printed), string(log))
			return dropped
		}
		size, err := strconv.Atoi(string(log[note[2]:note[3]]))
		require.NoError(t, err)
		require.Equal(t, string(printed[:note[0]]), string(log[:note[0]]))
		printed, log, dropped = printed[note[0]+size:], log[note[1]:], dropped+size
	}
}

func takeAll(q *queue, log []byte, over bool) []byte {
	for more := true; more; {
		log, more = q.next(log, over)
	}
	return log
}

func TestALogOwnsUpToEveryGapAndKeepsItsEnd(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	dir := filepath.Join(t.TempDir(), "spill")
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
		bounds := limits{burst: rapid.Int64Range(0, 600).Draw(t, "burst"), chunk: 40, end: 10}
		warned := false
		q := newQueue(dir, bounds, func(string) { warned = true })
		source, troubled := counting(100000), false
		var printed, log []byte
		t.Repeat(map[string]func(*rapid.T){
			"print": func(t *rapid.T) {
				text := source[len(printed):][:rapid.IntRange(0, 130).Draw(t, "size")]
				printed = append(printed, text...)
				_, _ = q.Write(text)
				require.LessOrEqual(t, len(q.newest), bounds.chunk+bounds.end)
			},
			"ship": func(*rapid.T) { log, _ = q.next(log, false) },
			"trouble": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "luck") == 9 {
					troubled = true
					require.NoError(t, os.RemoveAll(dir))
				}
			},
		})
		if rapid.Bool().Draw(t, "hurried") {
			troubled = true
			q.skipBacklog()
		}
		log = takeAll(q, log, true)

		dropped := requireFaithful(t, printed, log)
		assert.Equal(t, dropped > 0, warned)
		assert.True(t, bytes.HasSuffix(log, printed[max(len(printed)-bounds.end, 0):]), "the end is kept")
		assert.LessOrEqual(t, len(printed)-dropped, int(bounds.burst)+bounds.chunk+bounds.end)
		if !troubled && len(printed) <= int(bounds.burst) {
			assert.Zero(t, dropped)
		}
	})
}

func TestAFloodIsHeldToTheRateAndALullEndsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var warnings []string
		q := newQueue(t.TempDir(), limits{burst: 1000, perSecond: 10, chunk: 40, end: 10}, func(why string) { warnings = append(warnings, why) })
		printed := counting(100*200 + 500)
		var log []byte
		for second := range 100 {
			_, _ = q.Write(printed[second*200:][:200])
			log = takeAll(q, log, false)
			time.Sleep(time.Second)
		}
		time.Sleep(100 * time.Second)
		log = takeAll(q, log, false)
		assert.InDelta(t, 1000+100*10, 100*200-requireFaithful(t, printed[:100*200], log), 100)
		assert.Contains(t, warnings[0], "more than the limit")

		_, _ = q.Write(printed[100*200:])
		assert.Equal(t, printed[100*200:], takeAll(q, nil, false))
	})
}

// gatedBucket stores a chunk once it is let.
type gatedBucket struct {
	transfer.Bucket
	open <-chan struct{}
	log  *[]byte
}

func (b gatedBucket) Write(_ context.Context, name string, data []byte, _ store.Generation) (store.Generation, error) {
	<-b.open
	if name == protocol.LogChunkName("", int64(len(*b.log))) {
		*b.log = append(*b.log, data...)
	}
	return 1, nil
}

func TestAShutdownSkipsTheBacklogForTheLogsEnd(t *testing.T) {
	var log []byte
	open, shuttingDown := make(chan struct{}), make(chan struct{})
	// Storage hangs until the agent has given the backlog up.
	letThrough := sync.OnceFunc(func() { close(open) })
	to := Destination{Bucket: gatedBucket{open: open, log: &log}, Warn: func(string) { letThrough() }, ShuttingDown: shuttingDown}
	o, err := Capture{SpillDir: t.TempDir(), Observer: io.Discard}.start(t.Context(), to, limits{burst: 1 << 20, chunk: 4000, end: 1000})
	require.NoError(t, err)
	printed := counting(200000)
	_, err = o.Pipe.Write(printed)
	require.NoError(t, err, "the job does not wait for Storage")

	close(shuttingDown)
	o.Finish()
	assert.Greater(t, requireFaithful(t, printed, log), 180000)
	assert.Contains(t, string(log), "no time left")
	assert.True(t, bytes.HasSuffix(log, printed[199000:]))
}
