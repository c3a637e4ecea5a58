package harness

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// Function is one of the functions, run as Google Cloud would: in a process of its own, found by its
// name, set up from its environment, with a token from the metadata server.
type Function struct {
	*Process
	// Address is where it will listen in a moment.
	Address string
}

// RunFunction starts a function, which ends with the test at the latest.
func (a API) RunFunction(program, name string) Function {
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3599,"token_type":"Bearer"}`, a.Vars["MAYFLY_LOCAL_TOKEN"])
	}))
	a.T.Cleanup(metadata.Close)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(a.T, err)
	require.NoError(a.T, free.Close())

	f := Function{Process: a.Command(program), Address: free.Addr().String()}
	f.Env = slices.Concat(a.Env, []string{
		"FUNCTION_TARGET=" + name, "PORT=" + strings.TrimPrefix(f.Address, "127.0.0.1:"), "MAYFLY_DEPLOYMENT=" + a.AwaitControl("deployment.json"),
		"MAYFLY_API_ENDPOINT=" + a.Vars["MAYFLY_LOCAL_ENDPOINT"], "GCE_METADATA_HOST=" + metadata.Listener.Addr().String(),
	})
	require.NoError(a.T, f.Start())
	a.T.Cleanup(f.Kill)
	return f
}

// Kill sends SIGKILL, and returns once the process is gone.
func (f Function) Kill() { _, _ = f.Cmd.Process.Kill(), f.Wait() } // It may be gone already.

// StartFunction runs a function, and returns a way to post to it.
func (a API) StartFunction(program, name string) func(body string) (status int) {
	address := a.RunFunction(program, name).Address
	return func(body string) (status int) {
		a.Until(name+" listens", func() bool {
			reply, err := http.Post("http://"+address, "application/json", strings.NewReader(body))
			if err == nil {
				status = reply.StatusCode
				require.NoError(a.T, reply.Body.Close())
			}
			return err == nil
		})
		return status
	}
}
