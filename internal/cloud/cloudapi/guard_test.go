package cloudapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGuardHoldsWritesBackAndRunsBesideReads(t *testing.T) {
	arrived, verdicts := make(chan string, 8), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived <- r.Method }))
	defer server.Close()
	access, err := WithToken(server.URL, "token").Guarded(func() error { return <-verdicts }).ForStreams(t.Context())
	require.NoError(t, err)
	call := func(method string) error {
		request, err := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
		if err != nil {
			return err
		}
		reply, err := access.client.Do(request)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}

	read := make(chan error)
	go func() { read <- call(http.MethodGet) }()
	assert.Equal(t, http.MethodGet, <-arrived, "the read is sent while the check is under way")
	verdicts <- errors.New("not ours")
	require.ErrorContains(t, <-read, "not ours")

	verdicts <- errors.New("still not ours")
	require.ErrorContains(t, call(http.MethodPost), "still not ours")
	assert.Empty(t, arrived)

	verdicts <- nil
	require.NoError(t, call(http.MethodPost))
	require.NoError(t, call(http.MethodPost), "a check that has passed is not made again")
	assert.Len(t, arrived, 2)
}
