package harness

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/laptop/cli"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/guest"
)

// NewInProcess is New, except that Try, Expect and Do run the command in the test's own process, which is far cheaper.
// Start and Command still give a process, for a test of signals, pipes or the programs that deploy runs.
func NewInProcess(t testing.TB) *Cloud {
	c := New(t)
	c.inProcess = true
	return c
}

// ServeInProcess starts the user's cloud and its functions in the test's own process. Its VMs are still processes,
// with the real agent. A test that kills the cloud, or needs it to see c.Env, lets a command start it instead.
func (c *Cloud) ServeInProcess() {
	programs := guest.ProgramsOf(Binary("mayfly"))
	programs.Agent = []string{Binary("mayfly-agent")}
	programs.Supervisor = []string{Binary("standins"), "supervise"}
	programs.NvidiaSMI = []string{Binary("standins"), "nvidia-smi"}
	c.ServeWith(programs)
}

// ServeWith is ServeInProcess for a test that chooses what a VM runs.
func (c *Cloud) ServeWith(programs guest.Programs) {
	home := localcloud.Home(filepath.Join(c.Home, "local"))
	require.NoError(c.T, os.MkdirAll(string(home), 0o700))
	log, err := os.OpenFile(home.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(c.T, err)

	// The "local down" at the test's end stops it.
	stopped := make(chan struct{})
	c.stopped = stopped
	go func() {
		defer close(stopped)
		defer log.Close()
		assert.NoError(c.T, home.Serve(context.Background(), programs, log))
	}()
	for {
		if _, err := home.Connect(c.T.Context()); err == nil {
			return
		}
		select {
		case <-stopped:
			require.FailNow(c.T, "the cloud did not start")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (c *Cloud) runInProcess(args []string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), Limit)
	defer cancel()
	var stdout, stderr sharedBuffer
	status := cli.Run(ctx, cli.Invocation{
		Args: args, Env: c.Env, Dir: c.Dir, Program: Binary("mayfly"), Stdout: &stdout, Stderr: &stderr,
	})
	result := Result{stdout.String(), stderr.String(), status}
	require.NoError(c.T, ctx.Err(), "%v did not end: %+v", args, result)
	return result
}

// sharedBuffer takes writes from several goroutines, as a process's stream does.
type sharedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *sharedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
