package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// limits bound an attempt's output. docs/limits.md states them.
type limits struct {
	// burst bytes may come at any speed. The allowance then grows back by perSecond. No more than burst waits on disk.
	burst, perSecond int64
	// chunk bytes leave memory at a time, and the newest end bytes never do until they are shipped.
	chunk, end int
}

var defaultLimits = limits{burst: 2 << 30, perSecond: 1 << 20, chunk: 4 << 20, end: 1 << 20}

// queue holds output between the job, which must never wait, and Storage. Output stays in memory
// unless it outruns the upload, so a full disk does not harm an ordinary log. When something has to go it
// is never the newest bytes: those say why the job ended.
type queue struct {
	limits
	dir string
	// warn is told the reason whenever a gap begins.
	warn func(why string)

	mu      sync.Mutex
	backlog []spilled
	// newest follows the backlog, after gap.
	gap    gap
	newest []byte

	allowance float64
	allowedAt time.Time
	spills    int
}

// spilled is a chunk that waits on disk, after a gap.
type spilled struct {
	gap  gap
	path string
}

// gap is output that was dropped. Its zero value is none.
type gap struct {
	bytes int64
	why   string
}

func (g gap) appendTo(log []byte) []byte {
	if g.bytes == 0 {
		return log
	}
	return fmt.Appendf(log, "\n[mayfly: %d bytes of output are dropped here: %s]\n", g.bytes, g.why)
}

func newQueue(dir string, bounds limits, warn func(why string)) *queue {
	return &queue{limits: bounds, dir: dir, warn: warn, allowance: float64(bounds.burst), allowedAt: time.Now()}
}

// Write never fails.
func (q *queue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for rest := p; len(rest) > 0; {
		if len(q.newest) == q.chunk+q.end {
			q.evict()
		}
		fits := min(len(rest), q.chunk+q.end-len(q.newest))
		q.newest, rest = append(q.newest, rest[:fits]...), rest[fits:]
	}
	return len(p), nil
}

// evict makes room in memory by moving the oldest chunk to disk or, failing that, dropping it.
func (q *queue) evict() {
	if whyNot := q.spill(); whyNot != "" {
		q.widen(&q.gap, int64(q.chunk), whyNot)
	}
	q.newest = slices.Delete(q.newest, 0, q.chunk)
}

// spill writes the oldest chunk in memory to disk, or says why it cannot.
func (q *queue) spill() (whyNot string) {
	if int64(len(q.backlog)+1)*int64(q.chunk) > q.burst {
		return fmt.Sprintf("the limit of %d MiB was already waiting for Storage", q.burst>>20)
	}
	if allowed := q.spend(q.chunk); !allowed {
		return fmt.Sprintf("the job printed more than the limit of %d MiB at once and %d MiB a second",
			q.burst>>20, q.perSecond>>20)
	}
	path := filepath.Join(q.dir, fmt.Sprintf("log-%d", q.spills))
	if err := os.WriteFile(path, q.newest[:q.chunk], 0o600); err != nil {
		_ = os.Remove(path) // It may never have been created.
		q.allowance += float64(q.chunk)
		return "it came faster than Storage took it, and the disk had no room for it"
	}
	q.backlog, q.gap = append(q.backlog, spilled{q.gap, path}), gap{}
	q.spills++
	return ""
}

func (q *queue) widen(g *gap, bytes int64, why string) {
	if g.why != why {
		q.warn(why)
	}
	*g = gap{bytes: g.bytes + bytes, why: why}
}

// spend takes bytes from the allowance, if it has them.
func (q *queue) spend(bytes int) (allowed bool) {
	now := time.Now()
	q.allowance = min(q.allowance+now.Sub(q.allowedAt).Seconds()*float64(q.perSecond), float64(q.burst))
	q.allowedAt = now
	if q.allowance < float64(bytes) {
		return false
	}
	q.allowance -= float64(bytes)
	return true
}

// next appends the oldest output to buffer, and reports whether more is ready at once. Once the job is
// over, its last bytes are given whatever the allowance.
func (q *queue) next(buffer []byte, over bool) (log []byte, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.backlog) > 0 {
		oldest := q.backlog[0]
		q.backlog = q.backlog[1:]
		return q.load(oldest, buffer), true
	}
	if allowed := q.spend(len(q.newest)); allowed || over {
		buffer = append(q.gap.appendTo(buffer), q.newest...)
		q.gap, q.newest = gap{}, q.newest[:0]
	}
	return buffer, false
}

func (q *queue) load(chunk spilled, buffer []byte) []byte {
	defer os.Remove(chunk.path)
	log := slices.Grow(chunk.gap.appendTo(buffer), q.chunk)
	file, err := os.Open(chunk.path)
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(log[len(log):len(log)+q.chunk], 0)
	}
	if err != nil {
		q.widen(&chunk.gap, int64(q.chunk), "it could not be read back from the disk")
		return chunk.gap.appendTo(buffer)
	}
	return log[:len(log)+q.chunk]
}

// skipBacklog drops what waits on disk, so that the log's end comes next.
func (q *queue) skipBacklog() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, chunk := range q.backlog {
		q.widen(&q.gap, chunk.gap.bytes+int64(q.chunk), "there was no time left to store it")
	}
	q.backlog = nil // Its files go with the attempt's directories.
}
