package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/guest"
	"mayfly.dev/mayfly/test/harness"
)

// site is a local cloud under load. Its VMs are scripted, and its functions are the real binary, with the timings,
// sizes and backoff that they have on Google Cloud. The cloud runs in this process, so -cpuprofile covers it.
type site struct {
	harness.API
	b        *testing.B
	controls localcloud.Client
	module   module
	fleet    *fleet

	submit, watch, recheck, sweep *service
	functionEnv                   []string
	functionLog                   *os.File
	closing                       atomic.Bool
}

// newSite returns a site whose scheduler is off, and which has yet to be slowed.
func newSite(b *testing.B) *site {
	b.ReportMetric(0, "ns/op")
	c := harness.New(b)
	s := &site{b: b, module: readModule(b), fleet: newFleet(b)}
	home := localcloud.Home(filepath.Join(c.Home, "local"))
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- home.Serve(ctx, guest.Programs{Supervisor: s.fleet.guestCommand()}, os.Stderr) }()
	b.Cleanup(func() {
		stop()
		assert.NoError(b, <-served)
	})
	c.Until("the cloud is up", func() bool {
		var err error
		s.controls, err = home.Connect(ctx)
		return err == nil
	})
	c.Do("local", "up", "--sweep", "0s")
	s.API = c.API()
	s.deployFunctions(home)
	b.Cleanup(func() { s.closing.Store(true) })
	return s
}

func (s *site) deployFunctions(home localcloud.Home) {
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3599,"token_type":"Bearer"}`, s.controls.ControllerToken("local"))
	}))
	s.b.Cleanup(metadata.Close)
	s.functionEnv = slices.Concat(s.Env, []string{
		"MAYFLY_DEPLOYMENT=" + s.AwaitControl("deployment.json"),
		"MAYFLY_API_ENDPOINT=" + s.controls.Endpoint, "GCE_METADATA_HOST=" + metadata.Listener.Addr().String(),
	})
	var err error
	s.functionLog, err = os.OpenFile(home.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(s.b, err)
	s.b.Cleanup(func() { _ = s.functionLog.Close() })
	s.submit, s.watch, s.sweep = s.subscribe("submit", "submit"), s.subscribe("watch", "hints"), s.subscribe("sweep", "sweep")
	s.recheck = s.subscribe("recheck", "rechecks")
}

func (s *site) services() []*service { return []*service{s.submit, s.watch, s.recheck, s.sweep} }

// subscribe turns a topic's pushes from the cloud's built-in function to a service.
func (s *site) subscribe(function, topic string) *service {
	front := httptest.NewUnstartedServer(nil)
	s.b.Cleanup(front.Close)
	v := s.newService(function)
	front.Config.Handler = v
	front.Start()

	path := "/v1/projects/$MAYFLY_PROJECT/subscriptions/mayfly-local-" + topic
	subscription := harness.Decode[map[string]any](s.b, s.OK(http.MethodGet, path, ""))
	subscription["pushConfig"] = map[string]string{"pushEndpoint": front.URL}
	subscription["retryPolicy"] = map[string]string{"minimumBackoff": s.module.leastBackoff, "maximumBackoff": s.module.mostBackoff}
	changed, err := json.Marshal(subscription)
	require.NoError(s.b, err)
	s.OK(http.MethodDelete, path, "")
	s.OK(http.MethodPut, path, string(changed))
	return v
}

// slow sets the conditions under which everything is measured.
func (s *site) slow() {
	s.Do("local", "fault", "latency", latency.String())
	s.Do("local", "fault", "strict-writes")
}

// publishJobs submits jobs in as few requests as Pub/Sub's 10 MB allow. keys are added to each.
func (s *site) publishJobs(count int, keys string) (ids []string) {
	var documents []string
	for i := range count {
		ids = append(ids, fmt.Sprintf("job-%06d", i))
		documents = append(documents, fmt.Sprintf(`{"id":%q,"run":"python train.py"%s}`, ids[i], keys))
	}
	for batch := range slices.Chunk(documents, 7_000_000/len(documents[0])) {
		s.Publish("", batch...)
	}
	return ids
}

// startSweep does what Cloud Scheduler does, and returns a wait for the sweep's end.
func (s *site) startSweep() (await func()) {
	ended := s.sweep.ended.Load()
	s.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/mayfly-local-sweep:publish", `{"messages":[{"data":"e30="}]}`)
	return func() { s.Until("the sweep ends", func() bool { return s.sweep.ended.Load() > ended }) }
}

func (s *site) sweepOnce() { s.startSweep()() }

// awaitRest waits until no function has run for a second, which also lets each name be written again.
func (s *site) awaitRest() {
	var busyAt time.Time
	var requests int64
	s.Until("the functions rest", func() bool {
		begun, idle := int64(0), true
		for _, v := range s.services() {
			begun, idle = begun+v.begun.Load(), idle && v.idle()
		}
		if busyAt.IsZero() || begun != requests || !idle {
			busyAt, requests = time.Now(), begun
		}
		return time.Since(busyAt) > time.Second
	})
}

func (s *site) awaitRelease() {
	s.Until("no job is active", func() bool {
		const firstMarker = "/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o?maxResults=1&prefix=active/"
		return len(harness.Decode[struct{ Items []any }](s.b, s.OK(http.MethodGet, firstMarker, "")).Items) == 0
	})
}

// calls counts an account's calls by their kind and status, as in "storage.objects.get 404".
type calls map[string]int

func (s *site) callsOf(role string) calls {
	tallies, err := s.controls.Tallies(context.Background())
	require.NoError(s.b, err)
	counts := calls{}
	for _, tally := range tallies {
		if tally.Caller == role {
			counts[fmt.Sprint(tally.Kind, " ", tally.Status)] = tally.Count
		}
	}
	return counts
}

// callsDuring returns the calls that an account makes while work runs.
func (s *site) callsDuring(role string, work func()) calls {
	before := s.callsOf(role)
	work()
	added := calls{}
	for kind, count := range s.callsOf(role) {
		if count > before[kind] {
			added[kind] = count - before[kind]
		}
	}
	return added
}

// matching adds up the calls whose kind and status contain some text.
func (c calls) matching(text string) (total float64) {
	for kind, count := range c {
		if strings.Contains(kind, text) {
			total += float64(count)
		}
	}
	return total
}

func (c calls) total() float64 { return c.matching("") }

// figures are a benchmark's results by unit.
type figures map[string]float64

// report logs the figures too if a target has been missed, as the testing package then drops its metrics.
func (f figures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range f {
		b.ReportMetric(value, unit)
	}
	if b.Failed() {
		b.Log(f)
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
