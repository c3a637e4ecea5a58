// Package logs stores what a job prints, and what it writes to its log directory, without ever making it wait.
package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/agent/secrets"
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
	// drainLimit is for a process that has escaped the sandbox, and still holds the pipe.
	drainLimit = 3 * time.Second
	// logEndLimit outlasts a storage outage, in which the final report would have to wait too.
	logEndLimit = 15 * time.Minute
)

// Destination is where an attempt's logs go, and how much time is left to send them.
type Destination struct {
	Bucket transfer.Bucket
	Prefix string
	// Warn tells the job's owner something.
	Warn func(message string)
	// Interrupted is closed when the VM may do no more work, and ShuttingDown when it has only seconds left.
	Interrupted, ShuttingDown <-chan struct{}
}

// Output carries the job's stdout and stderr to Storage. Chunks are stored one at a time, as a reader
// who follows the log takes each name for proof that all before it are there.
type Output struct {
	// Pipe is what the job writes to.
	Pipe *os.File

	to      Destination
	reader  *os.File
	queue   *queue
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

// Capture says how output is handled on the VM.
type Capture struct {
	// SpillDir holds what the job prints faster than Storage takes it.
	SpillDir string
	// Secrets are hidden before anything is stored.
	Secrets map[string]string
	// Observer is shown all that is stored. It must not fail.
	Observer io.Writer
}

// Start makes the pipe, and stores what arrives there until Finish.
func (c Capture) Start(ctx context.Context, to Destination) (*Output, error) {
	return c.start(ctx, to, defaultLimits)
}

func (c Capture) start(ctx context.Context, to Destination, bounds limits) (*Output, error) {
	reader, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	warnOfGap := func(why string) { to.Warn("some of the log is dropped, and its end is kept: " + why) }
	o := &Output{
		Pipe: pipe, to: to, reader: reader, queue: newQueue(c.SpillDir, bounds, warnOfGap),
		drained: make(chan struct{}), shipped: make(chan struct{}),
	}
	ctx, o.abandon = context.WithCancel(ctx)
	go o.drain(secrets.NewRedactor(io.MultiWriter(c.Observer, o.queue), c.Secrets))
	go o.ship(ctx)
	return o, nil
}

// PrintedAt is when the job last printed anything, or zero.
func (o *Output) PrintedAt() time.Time { return o.printed.last() }

func (o *Output) drain(queue *secrets.Redactor) {
	defer close(o.drained)
	_, err := io.Copy(queue, io.TeeReader(o.reader, &o.printed))
	if err = errors.Join(store.Ignore(err, os.ErrDeadlineExceeded), queue.Flush()); err != nil {
		o.to.Warn(fmt.Sprintf("the log is cut short: %v", err))
	}
}

func (o *Output) ship(ctx context.Context) {
	defer close(o.shipped)
	var chunk []byte
	var offset int64
	for began, over := time.Now(), false; !over; {
		select {
		case <-o.drained:
			over = true
		case <-time.After(min(max(time.Since(began)/60, firstLogPause), maxLogPause)):
		}
		for more := true; more; offset += int64(len(chunk)) {
			chunk, more = o.queue.next(chunk[:0], over)
			if len(chunk) == 0 {
				continue
			}
			// A chunk is retried unchanged, as its first try may have landed.
			err := transfer.Retry(ctx, 24*time.Hour, func() error {
				_, err := o.to.Bucket.Write(ctx, protocol.LogChunkName(o.to.Prefix, offset), chunk, store.IfAbsent)
				return store.Ignore(err, store.ErrConflict)
			})
			if err != nil {
				o.to.Warn(fmt.Sprintf("the log is cut short: %v", err))
				return
			}
		}
	}
}

// Finish stores the rest, once the job's processes are gone.
func (o *Output) Finish() {
	defer o.abandon()
	defer time.AfterFunc(logEndLimit, o.abandon).Stop()
	_ = errors.Join(o.Pipe.Close(), o.reader.SetReadDeadline(time.Now().Add(drainLimit)))
	<-o.drained
	_ = o.reader.Close() // It has been read to its end.

	skipAt := time.Now().Add(backlogLimit)
	within := func(limit time.Duration) { skipAt = time.Now().Add(min(limit, time.Until(skipAt))) }
	for interrupted, shuttingDown := o.to.Interrupted, o.to.ShuttingDown; ; {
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
