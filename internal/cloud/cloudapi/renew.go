package cloudapi

import (
	"net/http"
	"sync/atomic"

	"golang.org/x/oauth2"
)

// renewing signs requests, and drops a token once Google has refused it. Google's own transport would
// send that token until it expires, for up to an hour, and every retry would fail alike.
type renewing struct {
	base http.RoundTripper
	// newSource returns a source with nothing cached.
	newSource func() oauth2.TokenSource
	signer    atomic.Pointer[oauth2.Transport]
}

func newRenewingClient(base http.RoundTripper, newSource func() oauth2.TokenSource) *http.Client {
	r := &renewing{base: base, newSource: newSource}
	r.signer.Store(r.newSigner())
	return &http.Client{Transport: r}
}

func (r *renewing) newSigner() *oauth2.Transport {
	return &oauth2.Transport{Source: r.newSource(), Base: r.base}
}

func (r *renewing) RoundTrip(request *http.Request) (*http.Response, error) {
	signer := r.signer.Load()
	reply, err := signer.RoundTrip(request)
	if err == nil && reply.StatusCode == http.StatusUnauthorized {
		r.signer.CompareAndSwap(signer, r.newSigner())
	}
	return reply, err
}
