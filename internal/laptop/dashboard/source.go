package dashboard

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// patience is how long a page waits for a read, before it shows what it had.
	patience = time.Second
	// silence is after how long a read counts as trouble. Google's clients go on retrying for much longer.
	silence   = 8 * time.Second
	readLimit = time.Minute
	// grace is how long past its life a value counts as fresh: the page has yet to ask, and the read to end.
	grace = 5 * time.Second
	// mostSources bounds the jobs, and the views of spend, that are kept.
	mostSources = 16
)

// source is something that is read from the cloud when a page wants it and it has grown old. All pages share one read.
type source[T any] struct {
	ctx  context.Context
	life time.Duration
	read func(context.Context) (T, error)

	mu    sync.Mutex
	last  reading[T]
	dueAt time.Time
	// done is nil unless a read is under way.
	done    chan struct{}
	beganAt time.Time
	// took is how long the last read did, if it succeeded.
	took time.Duration
}

// reading is the last value that was read, and the error of any later try.
type reading[T any] struct {
	value T
	health
}

// unfinished is a value of which there is more to read at once.
type unfinished interface{ unfinished() bool }

func newSource[T any](ctx context.Context, life time.Duration, read func(context.Context) (T, error)) *source[T] {
	return &source[T]{ctx: ctx, life: life, read: read}
}

// ask starts a read if one is due, and returns a function that awaits it. So several can be under way at once.
func (s *source[T]) ask() func() reading[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.done == nil && !now.Before(s.dueAt) {
		s.done, s.beganAt = make(chan struct{}), now
		go s.refresh()
	}
	done, until := s.done, s.beganAt.Add(patience)
	return func() reading[T] {
		if done != nil {
			select {
			case <-done:
			case <-time.After(time.Until(until)):
			}
		}
		return s.latest()
	}
}

func (s *source[T]) latest() reading[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.last
	if waited := time.Since(s.beganAt); s.done != nil && last.err == nil && waited >= silence {
		last.err = fmt.Errorf("no answer for %s", period(waited))
	}
	return last
}

func (s *source[T]) refresh() {
	ctx, cancel := context.WithTimeout(s.ctx, readLimit)
	defer cancel()
	value, err := s.read(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.done)
	now, tookBefore := time.Now(), s.took
	if err != nil {
		s.done, s.last.err, s.took, s.dueAt = nil, err, 0, now.Add(min(s.life, patience))
		return
	}
	s.done, s.took = nil, now.Sub(s.beganAt)
	s.last = reading[T]{value, health{at: s.beganAt, freshUntil: s.beganAt.Add(s.life + grace)}}
	// Reads that are always slow have much to read, and rest for as long. A single one was held up, and its value is old already.
	rested := now.Add(min(s.took, tookBefore, silence))
	if s.dueAt = s.beganAt.Add(s.life); s.dueAt.Before(rested) {
		s.dueAt = rested
	}
	if isUnfinished(value) {
		s.dueAt = now
	}
}

func isUnfinished(value any) bool {
	partial, can := value.(unfinished)
	return can && partial.unfinished()
}

// sources holds a source for each of the keys that were last asked for.
type sources[K comparable, T any] struct {
	open func(K) *source[T]

	mu      sync.Mutex
	byKey   map[K]*source[T]
	askedAt map[K]time.Time
}

func newSources[K comparable, T any](ctx context.Context, life time.Duration, read func(context.Context, K) (T, error)) *sources[K, T] {
	return &sources[K, T]{byKey: map[K]*source[T]{}, askedAt: map[K]time.Time{}, open: func(key K) *source[T] {
		return newSource(ctx, life, func(ctx context.Context) (T, error) { return read(ctx, key) })
	}}
}

func (s *sources[K, T]) ask(key K) func() reading[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.askedAt[key] = time.Now(); s.byKey[key] == nil {
		s.byKey[key] = s.open(key)
	}
	asked := s.byKey[key]
	if len(s.byKey) > mostSources {
		oldest := key
		for other, at := range s.askedAt {
			if at.Before(s.askedAt[oldest]) {
				oldest = other
			}
		}
		delete(s.byKey, oldest)
		delete(s.askedAt, oldest)
	}
	return asked.ask()
}
