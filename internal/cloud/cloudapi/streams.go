package cloudapi

import (
	"context"
	"net/http"

	"golang.org/x/oauth2"
	"google.golang.org/api/option"
	googlehttp "google.golang.org/api/transport/http"
)

const (
	// idleStreams leaves room for two transfers on the largest machine.
	idleStreams = 512
	// streamBuffer holds one of the 32 KiB writes of Google's client with its framing, so that each is one system call.
	streamBuffer = 64 << 10
)

// ForStreams gives each request a connection of its own. Over HTTP/2, which Google's clients prefer,
// all would share one, and parallel streams would be little faster than a single one.
func (a Access) ForStreams(ctx context.Context) (Access, error) {
	base := newStreamTransport()
	if a.streamed != nil {
		countOn(base, a.streamed)
	}
	switch {
	case a.client != nil:
		a.client = newRenewingClient(base, metadataTokens)
	case a.Tokens != nil:
		a.client = &http.Client{Transport: &oauth2.Transport{Source: a.Tokens, Base: base}}
	default:
		signing, err := googlehttp.NewTransport(ctx, base, option.WithScopes("https://www.googleapis.com/auth/cloud-platform"))
		if err != nil {
			return a, err
		}
		a.client = &http.Client{Transport: signing}
	}
	return a, nil
}

func newStreamTransport() *http.Transport {
	base := http.DefaultTransport.(*http.Transport).Clone()
	// The clone's TLS settings would go on offering HTTP/2.
	base.Protocols, base.TLSClientConfig = new(http.Protocols), nil
	base.Protocols.SetHTTP1(true)
	base.MaxIdleConns, base.MaxIdleConnsPerHost, base.WriteBufferSize = idleStreams, idleStreams, streamBuffer
	return base
}
