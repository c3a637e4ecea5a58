package cloudapi

import (
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
)

// Guarded returns an Access whose streams wait for a check to pass, once. Until then nothing is written, and no reply is
// handed over. Reads are sent beside the check, so that it adds no round trip to a command.
func (a Access) Guarded(check func() error) Access {
	a.guard = &guard{check: check}
	return a
}

// GuardError is why a call was not made, or its reply dropped. It hides its cause's kind, as a check that found
// something missing must not be taken for a read that did.
type GuardError struct{ cause error }

func (e GuardError) Error() string { return e.cause.Error() }

type guard struct {
	check  func() error
	passed atomic.Bool
	// running shares one check among the calls that wait for it. One that failed is made again for the next call.
	running singleflight.Group
}

func (g *guard) start() <-chan singleflight.Result {
	return g.running.DoChan("", func() (any, error) {
		if g.passed.Load() {
			return nil, nil
		}
		if err := g.check(); err != nil {
			return nil, GuardError{err}
		}
		g.passed.Store(true)
		return nil, nil
	})
}

type guarded struct {
	*guard
	base http.RoundTripper
}

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	if g.passed.Load() {
		return g.base.RoundTrip(request)
	}
	checked := g.start()
	await := func() error {
		select {
		case result := <-checked:
			return result.Err
		case <-request.Context().Done():
			return request.Context().Err()
		}
	}
	if request.Method != http.MethodGet {
		if err := await(); err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // A transport must, even if it sends nothing.
			}
			return nil, err
		}
		return g.base.RoundTrip(request)
	}
	reply, err := g.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err := await(); err != nil {
		_ = reply.Body.Close() // It was not read.
		return nil, err
	}
	return reply, nil
}
