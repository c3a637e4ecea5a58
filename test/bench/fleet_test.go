package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// fleet plays the agent of every VM, as a thousand real ones would not fit on one machine.
// Each job's command runs until finish is called.
type fleet struct {
	b        *testing.B
	listener net.Listener
	metadata *http.Client
	finished chan struct{}

	connect sync.Once
	storage *store.Client

	mu   sync.Mutex
	runs map[string][]*run
	// finishedAlone holds, for each job, what finishOnly closes.
	finishedAlone map[string]chan struct{}
}

// run is one run of a job's command, as its VM saw it.
type run struct {
	order protocol.Order
	// began precedes the first report of the run, and reported follows it.
	began, reported, ended time.Time
	completed              bool
}

func newFleet(b *testing.B) *fleet {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	f := &fleet{
		b: b, listener: listener, finished: make(chan struct{}), runs: map[string][]*run{}, finishedAlone: map[string]chan struct{}{},
		metadata: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}},
	}
	var guests sync.WaitGroup
	guests.Go(func() {
		for {
			power, err := listener.Accept()
			if err != nil {
				return
			}
			guests.Go(func() { f.boot(power) })
		}
	})
	b.Cleanup(func() {
		assert.NoError(b, listener.Close())
		guests.Wait()
		f.metadata.CloseIdleConnections()
	})
	return f
}

// guestCommand is all that runs in a VM: a shell that says where its metadata server and the cloud are,
// and holds the connection until the power button is pressed or the plug is pulled.
func (f *fleet) guestCommand() []string {
	return []string{"bash", "-c", fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%d; echo "$GCE_METADATA_HOST $%s" >&3; read -r`,
		f.listener.Addr().(*net.TCPAddr).Port, protocol.EndpointVariable)}
}

func (f *fleet) boot(power net.Conn) {
	defer power.Close()
	vm, line := &scriptedVM{fleet: f}, bufio.NewReader(power)
	if _, err := fmt.Fscanln(line, &vm.metadataHost, &vm.endpoint); err != nil {
		return // The power went first.
	}
	powered, cut := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, line)
		cut()
	}()
	err := vm.live(powered)
	// A VM may be gone from the metadata server a moment before its script hears of it.
	select {
	case <-powered.Done():
	case <-time.After(10 * time.Second):
		f.b.Errorf("the VM of %+v failed: %v", vm.assignment.Node, err)
	}
}

// finish lets every command exit 0, now and from now on.
func (f *fleet) finish() { close(f.finished) }

// finishOnly lets some jobs' commands exit 0.
func (f *fleet) finishOnly(ids ...string) {
	for _, id := range ids {
		close(f.finishOf(id))
	}
}

func (f *fleet) finishOf(id string) chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finishedAlone[id] == nil {
		f.finishedAlone[id] = make(chan struct{})
	}
	return f.finishedAlone[id]
}

func (f *fleet) begin(id string, order protocol.Order) *run {
	r := &run{order: order, began: time.Now()}
	f.note(func() { f.runs[id] = append(f.runs[id], r) })
	return r
}

func (f *fleet) note(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fleet) runsOf(id string) (runs []run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.runs[id] {
		runs = append(runs, *r)
	}
	return runs
}

// reached reports whether each of the jobs has reported that an attempt runs.
func (f *fleet) reached(ids []string, attempt int) bool {
	return !slices.ContainsFunc(ids, func(id string) bool {
		runs := f.runsOf(id)
		return len(runs) < attempt || runs[attempt-1].reported.IsZero()
	})
}
