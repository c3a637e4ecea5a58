package cloudapi

import (
	"net/http"
	"sync/atomic"
	"time"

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

func newRenewingClient(newSource func() oauth2.TokenSource) *http.Client {
	base := http.DefaultTransport.(*http.Transport).Clone()
	// As Google's clients have it: room for parallel transfers, and a ping to find a dead connection.
	base.MaxIdleConnsPerHost, base.HTTP2 = 100, &http.HTTP2Config{SendPingTimeout: 31 * time.Second}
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
