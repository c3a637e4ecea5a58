package cli

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressPause is the time between two lines of progress, where there is no terminal.
const progressPause = 10 * time.Second

// progress shows how far a transfer is: as a bar on a terminal, and as a line now and then in a log.
type progress struct {
	app   *app
	doing string
	total int64
	bar   *progressbar.ProgressBar

	mu     sync.Mutex
	done   int64
	saidAt time.Time
}

func (a *app) progress(doing string, total int64) *progress {
	p := &progress{app: a, doing: doing, total: total, saidAt: time.Now()}
	if isTerminal(a.stderr) {
		p.bar = progressbar.NewOptions64(max(total, 1), progressbar.OptionSetWriter(a.stderr),
			progressbar.OptionSetDescription(doing), progressbar.OptionShowBytes(true), progressbar.OptionShowTotalBytes(true),
			progressbar.OptionShowCount(), progressbar.OptionSetWidth(20), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	return p
}

func (p *progress) advance(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += bytes
	if p.bar != nil {
		_ = p.bar.Add64(bytes) // A bar that cannot be drawn is no reason to stop.
	} else if time.Since(p.saidAt) >= progressPause {
		p.saidAt = time.Now()
		p.app.say("%s: %s of %s", p.doing, size(p.done), size(p.total))
	}
}

func (p *progress) close() {
	if p.bar != nil {
		_ = p.bar.Close() // As above.
	}
}
