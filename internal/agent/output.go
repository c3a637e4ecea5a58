package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/store"
	"mayfly.dev/mayfly/internal/transfer"
)

const (
	maxLogChunk = 2 << 20
	// A young job's output is sent at once, as someone is watching; later it makes fewer objects.
	firstLogPause = 200 * time.Millisecond
	maxLogPause   = 5 * time.Second
)

// output carries the job's stdout and stderr to Storage. It goes through a file, so that the job
// never waits for the network and the agent's memory does not grow with the log.
type output struct {
	// pipe is what the job writes to.
	pipe *os.File

	reader  *os.File
	spool   *os.File
	objects store.Objects
	prefix  string
	warn    func(string)

	drained chan struct{}
	shipped chan struct{}
	abandon context.CancelFunc
}

func startOutput(ctx context.Context, w *workspace) (*output, error) {
	o := &output{
		objects: w.Buckets(w.DataBucket), prefix: w.LogPrefix, warn: w.Warn,
		drained: make(chan struct{}), shipped: make(chan struct{}),
	}
	var err error
	if o.spool, err = os.Create(filepath.Join(w.dirs.agent, "output.log")); err != nil {
		return nil, err
	}
	if o.reader, o.pipe, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, o.spool.Close())
	}
	ctx, o.abandon = context.WithCancel(ctx)
	go o.drain(newRedactor(o.spool, w.secrets))
	go o.ship(ctx)
	return o, nil
}

func (o *output) drain(spool *redactor) {
	defer close(o.drained)
	_, err := io.Copy(spool, o.reader)
	if err = errors.Join(store.Ignore(err, os.ErrDeadlineExceeded), spool.Flush()); err != nil {
		o.warn(fmt.Sprintf("the log is cut short: %v", err))
		_, _ = io.Copy(io.Discard, o.reader) // The job must not block for want of a log.
	}
}

func (o *output) ship(ctx context.Context) {
	defer close(o.shipped)
	var offset int64
	for began, last := time.Now(), false; !last; {
		select {
		case <-o.drained:
			last = true
		case <-time.After(min(max(time.Since(began)/60, firstLogPause), maxLogPause)):
		}
		var err error
		if offset, err = o.shipFrom(ctx, offset); err != nil {
			o.warn(fmt.Sprintf("the log is cut short: %v", err))
			return
		}
	}
}

// shipFrom stores what the spool holds now. A chunk is retried unchanged, as its first try may have landed.
func (o *output) shipFrom(ctx context.Context, offset int64) (int64, error) {
	info, err := o.spool.Stat()
	for err == nil && offset < info.Size() {
		chunk := make([]byte, min(info.Size()-offset, maxLogChunk))
		if _, err = o.spool.ReadAt(chunk, offset); err != nil {
			break
		}
		err = transfer.Retry(ctx, 24*time.Hour, func() error {
			_, err := o.objects.Write(ctx, protocol.LogChunkName(o.prefix, offset), chunk, store.IfAbsent)
			return store.Ignore(err, store.ErrConflict)
		})
		offset += int64(len(chunk))
	}
	return offset, err
}

// finish stores the rest, once the job's processes are gone.
func (o *output) finish() {
	defer o.abandon()
	defer time.AfterFunc(lastLogLimit, o.abandon).Stop()
	// The deadline is for a process that escaped the tree and still holds the pipe.
	_ = errors.Join(o.pipe.Close(), o.reader.SetReadDeadline(time.Now().Add(strayGrace)))
	<-o.shipped
	<-o.drained
	_ = errors.Join(o.reader.Close(), o.spool.Close()) // Both have been read to their end.
}
