package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

// pendingLimit is how long Cloud Run keeps a request waiting for an instance before it answers 429.
const pendingLimit = 10 * time.Second

// service stands in for Cloud Run. It runs one function's binary in as many processes as the module allows,
// and gives each no more requests at once than the module does.
type service struct {
	*site
	name   string
	client *http.Client
	// free holds an instance once for each further request that it can take.
	free chan *instance

	// mu guards the instances. While it is held, requests wait.
	mu        sync.Mutex
	instances []*instance

	// begun and ended count requests; unacknowledged counts those that Pub/Sub must repeat.
	begun, ended, unacknowledged atomic.Int64
}

type instance struct {
	*exec.Cmd
	address string
}

func (s *site) newService(name string) *service {
	slots := s.module.instances * s.module.concurrency
	v := &service{site: s, name: name, free: make(chan *instance, slots), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: slots}}}
	s.b.Cleanup(func() { v.scaleToZero() })
	return v
}

func (v *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	v.begun.Add(1)
	defer v.ended.Add(1)
	status := v.serve(body)
	if status != http.StatusNoContent {
		v.unacknowledged.Add(1)
	}
	w.WriteHeader(status)
}

func (v *service) serve(body []byte) (status int) {
	v.scaleOut()
	select {
	case target := <-v.free:
		defer func() { v.free <- target }()
		reply, err := v.client.Post("http://"+target.address, "application/json", bytes.NewReader(body))
		if err != nil {
			return http.StatusServiceUnavailable
		}
		defer reply.Body.Close()
		return reply.StatusCode
	case <-time.After(pendingLimit):
		return http.StatusTooManyRequests
	}
}

// scaleOut starts an instance if the requests under way need one.
func (v *service) scaleOut() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n := len(v.instances); v.closing.Load() || n == v.module.instances || int(v.begun.Load()-v.ended.Load()) <= n*v.module.concurrency {
		return
	}
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if !assert.NoError(v.b, err) || !assert.NoError(v.b, port.Close()) {
		return
	}
	started := &instance{Cmd: exec.Command(harness.Binary("function")), address: port.Addr().String()}
	started.Stdout, started.Stderr = v.functionLog, v.functionLog
	started.Env = slices.Concat(v.functionEnv, []string{
		"FUNCTION_TARGET=" + v.name, fmt.Sprint("PORT=", port.Addr().(*net.TCPAddr).Port), fmt.Sprint("GOMAXPROCS=", v.module.cpus),
	})
	if assert.NoError(v.b, started.Start()) {
		v.instances = append(v.instances, started)
		go v.admit(started)
	}
}

// admit is the startup probe.
func (v *service) admit(started *instance) {
	for ; !v.closing.Load(); time.Sleep(2 * time.Millisecond) {
		if probe, err := net.Dial("tcp", started.address); err == nil {
			_ = probe.Close()
			for range v.module.concurrency {
				v.free <- started
			}
			return
		}
	}
}

func (v *service) idle() bool { return v.ended.Load() == v.begun.Load() }

// usage is what instances have used in their lives.
type usage struct {
	instances int
	cpu       time.Duration
	// largestMB is the highest peak of resident memory in one instance, and totalMB the sum of the peaks.
	largestMB, totalMB float64
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// scaleToZero ends the instances, so that the next request starts cold.
func (v *service) scaleToZero() usage {
	v.mu.Lock()
	defer v.mu.Unlock()
	used := usage{instances: len(v.instances)}
	for _, running := range v.instances {
		// Not the peak that wait reports, which starts at that of the parent.
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", running.Process.Pid))
		if peak := peakPattern.FindSubmatch(status); assert.NotNil(v.b, peak, "an instance of %s has exited", v.name) {
			kibibytes, _ := strconv.ParseFloat(string(peak[1]), 64) // The pattern admits only digits.
			used.largestMB, used.totalMB = max(used.largestMB, kibibytes*1024/1e6), used.totalMB+kibibytes*1024/1e6
		}
		_, _ = running.Process.Kill(), running.Wait()
		used.cpu += running.ProcessState.UserTime() + running.ProcessState.SystemTime()
	}
	for v.instances = nil; len(v.free) > 0; {
		<-v.free
	}
	return used
}
