//go:build !linux

package watch

import (
	"io/fs"
	"os"
	"time"
)

// Every real VM runs Linux. Elsewhere no writer and no rename is seen, so files must prove themselves by their format or by holding still.

func changeTime(fs.FileInfo) int64   { return 0 }
func linkCount(fs.FileInfo) uint64   { return 1 }
func birthTime(string) time.Time     { return time.Time{} }
func hasWriter(*os.File) bool        { return false }
func (*Watcher) findWriters([]*node) {}

type events struct{}

func newEvents() *events                 { return &events{} }
func (*events) changes() <-chan struct{} { return nil }
func (*events) mayHaveSaved() bool       { return false }
func (*events) close()                   {}
func (*events) watch(*node)              {}
func (*events) renames() map[string]bool { return nil }
