package events

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

// The local cloud answers an empty pull at once. Pub/Sub holds it open.
func TestOnlyAPullThatWaitsInVainMeansNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		pull  http.HandlerFunc
		empty bool
	}{
		"held open": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, true},
		"504":       {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }, true},
		"503":       {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice a client that leaves.
				if strings.HasSuffix(r.URL.Path, ":pull") {
					c.pull(w, r)
				} else {
					_, _ = fmt.Fprint(w, "{}")
				}
			}))
			defer server.Close()
			queue, err := NewDeadLetters(t.Context(), cloudapi.WithToken(server.URL, "token"), "project", "dead")
			require.NoError(t, err)
			letters, err := queue.Lease(t.Context())
			assert.Empty(t, letters)
			assert.Equal(t, c.empty, err == nil, "%v", err)
		})
	}
}
