//go:build unix

package proctree

import (
	"bytes"
	"io"
	"os"
	"slices"
	"time"
)

// relayTime is for what is still in a pipe when its relay is stopped.
const relayTime = 20 * time.Millisecond

// relay reads in the place of a paused process what the savers below it print, so that they never block on a full pipe.
type relay []*os.File

func startRelay(m *member, output io.Writer) relay {
	if m.up != nil && m.up.due && !m.released {
		return nil // It is paused for a moment only, and will want what it reads.
	}
	var printed []pipe
	for _, below := range m.family()[1:] {
		if below.isSaver() {
			printed = append(printed, below.printsTo...)
		}
	}
	pipes := openPipes(m.pid, func(p pipe) bool { return slices.Contains(printed, p) })
	for _, file := range pipes {
		go func() { _, _ = io.Copy(textOnly{output}, file) }() // It ends with the pipe, or at stop.
	}
	return pipes
}

func (r relay) stop() {
	if len(r) > 0 {
		time.Sleep(relayTime)
	}
	for _, file := range r {
		_ = file.Close() // It was only read.
	}
}

// textOnly keeps data, such as a decoder's frames, out of the log.
type textOnly struct{ io.Writer }

func (t textOnly) Write(data []byte) (int, error) {
	if bytes.IndexByte(data, 0) >= 0 {
		return len(data), nil
	}
	return t.Writer.Write(data)
}
