package cloudapi

import (
	"context"
	"net/http"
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
	connections := newStreamTransport()
	if a.streamed != nil {
		countOn(connections, a.streamed)
	}
	var base http.RoundTripper = connections
	if a.guard != nil {
		base = guarded{a.guard, base}
	}
	if a.client != nil {
		a.client = newRenewingClient(base, metadataTokens)
		return a, nil
	}
	return a.signingOver(ctx, uncharged{base})
}

func newStreamTransport() *http.Transport {
	base := http.DefaultTransport.(*http.Transport).Clone()
	// The clone's TLS settings would go on offering HTTP/2.
	base.Protocols, base.TLSClientConfig = new(http.Protocols), nil
	base.Protocols.SetHTTP1(true)
	base.MaxIdleConns, base.MaxIdleConnsPerHost, base.WriteBufferSize = idleStreams, idleStreams, streamBuffer
	return base
}
