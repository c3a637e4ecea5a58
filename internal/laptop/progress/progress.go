// Package progress lets long work say how it goes, without knowing whether there is a terminal.
package progress

import (
	"fmt"
	"slices"
	"sync"
)

// Reporter hears how some work goes. Its methods may be called from several goroutines.
type Reporter interface {
	// Say tells the user something, in a line or a few.
	Say(format string, args ...any)
	// Transfer announces an upload or a download. The caller passes each portion's size to advance, and then calls end.
	Transfer(doing string, totalBytes int64) (advance func(bytes int64), end func())
}

// Log is a Reporter that shows nothing, and keeps what is said. Its zero value is ready for use.
type Log struct {
	mu    sync.Mutex
	lines []string
}

// Say keeps a line.
func (l *Log) Say(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

// Transfer keeps the word for the transfer, such as "Uploading", as a line.
func (l *Log) Transfer(doing string, _ int64) (advance func(int64), end func()) {
	l.Say("%s", doing)
	return func(int64) {}, func() {}
}

// Lines returns all that has been said.
func (l *Log) Lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}
