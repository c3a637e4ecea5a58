package app

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"mayfly.dev/mayfly/internal/core/show"
)

// progressPause is the time between two lines of progress, where there is no terminal.
const progressPause = 10 * time.Second

// Transfer shows how far an upload or a download is: as a bar on a terminal, and as a line now and then in a log.
func (c Console) Transfer(doing string, totalBytes int64) (advance func(bytes int64), end func()) {
	if IsTerminal(c.Stderr) {
		bar := progressbar.NewOptions64(max(totalBytes, 1), progressbar.OptionSetWriter(c.Stderr),
			progressbar.OptionSetDescription(doing), progressbar.OptionShowBytes(true), progressbar.OptionShowTotalBytes(true),
			progressbar.OptionShowCount(), progressbar.OptionSetWidth(20), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		// The bar has its own lock. That it cannot be drawn is no reason to stop.
		return func(bytes int64) { _ = bar.Add64(bytes) }, func() { _ = bar.Close() }
	}
	var mu sync.Mutex
	var done int64
	saidAt := time.Now()
	advance = func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		done += bytes
		if time.Since(saidAt) >= progressPause {
			saidAt = time.Now()
			c.Say("%s: %s of %s", doing, show.Size(done), show.Size(totalBytes))
		}
	}
	return advance, func() {}
}
