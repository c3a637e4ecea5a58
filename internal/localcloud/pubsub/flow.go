package pubsub

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// Pub/Sub paces the pushes of a subscription as a whole. Google gives the shape and two points of the curve: one refusal
// a second brings a pause of half a second, and five bring one of 30 to 60 s.
const (
	firstWindow = 4
	maxWindow   = 256
	leastPause  = 100 * time.Millisecond
	mostPause   = time.Minute
)

// flow holds a subscription's pushes back while its window is full, and for a while after any is refused.
type flow struct {
	// longest bounds a pause.
	longest time.Duration

	mu               sync.Mutex
	window, underWay int
	// refusals holds the times of those in the last second.
	refusals    []time.Time
	pausedUntil time.Time
	// ended is closed, and replaced, whenever a push ends.
	ended chan struct{}
}

// newFlow pauses for at most half of a subscription's longest retry backoff. That is Google's minute for the Terraform
// module's subscriptions, and shorter for those that are made to suit a cloud in which everything is faster.
func newFlow(mostRetryBackoff time.Duration) *flow {
	return &flow{longest: min(max(mostRetryBackoff/2, leastPause), mostPause), window: firstWindow, ended: make(chan struct{})}
}

// begin waits until a push may start, and reports false if ctx ends first.
func (f *flow) begin(ctx context.Context) bool {
	for ctx.Err() == nil {
		f.mu.Lock()
		pause, ended := time.Until(f.pausedUntil), f.ended
		if pause <= 0 && f.underWay < f.window {
			f.underWay++
			f.mu.Unlock()
			return true
		}
		f.mu.Unlock()
		var resumed <-chan time.Time
		if pause > 0 {
			resumed, ended = time.After(pause), nil
		}
		select {
		case <-resumed:
		case <-ended:
		case <-ctx.Done():
		}
	}
	return false
}

// end widens the window by one for an acknowledgement, which doubles it with each full round. A refusal halves it.
func (f *flow) end(acknowledged bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.underWay--
	close(f.ended)
	f.ended = make(chan struct{})
	if acknowledged {
		f.window = min(f.window+1, maxWindow)
		return
	}
	now := time.Now()
	f.window = max(f.window/2, firstWindow)
	f.refusals = append(slices.DeleteFunc(f.refusals, func(at time.Time) bool { return now.Sub(at) >= time.Second }), now)
	seconds := min(0.5*math.Pow(3, float64(len(f.refusals)-1)), f.longest.Seconds())
	if until := now.Add(time.Duration(seconds * float64(time.Second))); until.After(f.pausedUntil) {
		f.pausedUntil = until
	}
}
