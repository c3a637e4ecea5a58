package cli

import (
	"io"
	"os"
	"sync"
)

// oneWriteAtATime guards streams such as buffers, as a command may report its progress from several goroutines.
// A file needs no guard, and stays a file so that a terminal is still recognised.
func oneWriteAtATime(stdout, stderr io.Writer) (io.Writer, io.Writer) {
	mu := new(sync.Mutex) // One for both, as they may be the same buffer.
	guard := func(stream io.Writer) io.Writer {
		if _, isFile := stream.(*os.File); isFile {
			return stream
		}
		return lockedWriter{mu, stream}
	}
	return guard(stdout), guard(stderr)
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w lockedWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(data)
}
