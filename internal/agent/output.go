package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// A young job's output is sent at once, as someone is watching; later it makes fewer objects.
	firstLogPause = 200 * time.Millisecond
	maxLogPause   = 5 * time.Second

	// Once the job is over, a backlog gets this long before it is skipped for the log's end; less if
	// the attempt was interrupted, and less again once the VM is shutting down.
	backlogLimit            = 10 * time.Minute
	interruptedBacklogLimit = 20 * time.Second
	shutdownBacklogLimit    = time.Second
	// logEndLimit outlasts a storage outage, in which the final report would have to wait too.
	logEndLimit = 15 * time.Minute
)

// output carries the job's stdout and stderr to Storage. Chunks are stored one at a time, as a reader
// who follows the log takes each name for proof that all before it are there.
type output struct {
	// pipe is what the job writes to.
	pipe *os.File

	brief   Brief
	reader  *os.File
	queue   *logQueue
	printed writeClock

	drained chan struct{}
	shipped chan struct{}
	abandon context.CancelFunc
}

// writeClock notes when it was last written to.
type writeClock struct{ at atomic.Pointer[time.Time] }

func (c *writeClock) Write(data []byte) (int, error) {
	c.at.Store(new(time.Now()))
	return len(data), nil
}

func (c *writeClock) last() time.Time {
	if at := c.at.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// startOutput also shows all output to watcher, which must not fail.
func startOutput(ctx context.Context, w *workspace, limits logLimits, watcher io.Writer) (*output, error) {
	o := &output{brief: w.Brief, drained: make(chan struct{}), shipped: make(chan struct{})}
	o.queue = newLogQueue(w.dirs.agent, limits, func(why string) { w.Warn("some of the log is dropped, and its end is kept: " + why) })
	var err error
	if o.reader, o.pipe, err = os.Pipe(); err != nil {
		return nil, err
	}
	ctx, o.abandon = context.WithCancel(ctx)
	go o.drain(newRedactor(io.MultiWriter(watcher, o.queue), w.secrets))
	go o.ship(ctx)
	return o, nil
}

func (o *output) drain(queue *redactor) {
	defer close(o.drained)
	_, err := io.Copy(queue, io.TeeReader(o.reader, &o.printed))
	if err = errors.Join(store.Ignore(err, os.ErrDeadlineExceeded), queue.Flush()); err != nil {
		o.brief.Warn(fmt.Sprintf("the log is cut short: %v", err))
	}
}

func (o *output) ship(ctx context.Context) {
	defer close(o.shipped)
	objects := o.brief.Buckets(o.brief.DataBucket)
	var chunk []byte
	var offset int64
	for began, over := time.Now(), false; !over; {
		select {
		case <-o.drained:
			over = true
		case <-time.After(min(max(time.Since(began)/60, firstLogPause), maxLogPause)):
		}
		for more := true; more; offset += int64(len(chunk)) {
			if chunk, more = o.queue.next(chunk[:0], over); len(chunk) == 0 {
				continue
			}
			// A chunk is retried unchanged, as its first try may have landed.
			err := transfer.Retry(ctx, 24*time.Hour, func() error {
				_, err := objects.Write(ctx, protocol.LogChunkName(o.brief.LogPrefix, offset), chunk, store.IfAbsent)
				return store.Ignore(err, store.ErrConflict)
			})
			if err != nil {
				o.brief.Warn(fmt.Sprintf("the log is cut short: %v", err))
				return
			}
		}
	}
}

// finish stores the rest, once the job's processes are gone.
func (o *output) finish() {
	defer o.abandon()
	defer time.AfterFunc(logEndLimit, o.abandon).Stop()
	// The deadline is for a process that escaped the tree and still holds the pipe.
	_ = errors.Join(o.pipe.Close(), o.reader.SetReadDeadline(time.Now().Add(strayGrace)))
	<-o.drained
	_ = o.reader.Close() // It has been read to its end.

	skipAt := time.Now().Add(backlogLimit)
	within := func(limit time.Duration) { skipAt = time.Now().Add(min(limit, time.Until(skipAt))) }
	for interrupted, shuttingDown := o.brief.Interrupted, o.brief.ShuttingDown; ; {
		select {
		case <-o.shipped:
			return
		case <-interrupted:
			interrupted = nil
			within(interruptedBacklogLimit)
		case <-shuttingDown:
			shuttingDown = nil
			within(shutdownBacklogLimit)
		case <-time.After(time.Until(skipAt)):
			o.queue.skipBacklog()
			<-o.shipped
			return
		}
	}
}
