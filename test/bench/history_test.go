package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

const (
	// listPage is how many jobs list shows unless told otherwise.
	listPage = 100
	// mostIdleCalls are the lists of VMs, disks and markers, and the note that the sweep has run.
	mostIdleCalls = 4
)

// BenchmarkHistory measures an idle sweep, list and cost with no finished jobs, with one page of them, and with very many.
// With none, list has no record to read, so its time is held to that of one page, and its round trips to one more.
func BenchmarkHistory(b *testing.B) {
	none, page, tenth, many := newSite(b), newSite(b), newSite(b), newSite(b)
	page.addHistory(listPage)
	tenth.addHistory(*manyJobs * 10)
	many.addHistory(*manyJobs * 100)
	sites := map[string]*site{"none": none, "page": page, "tenth": tenth, "many": many}

	sweeps, times, trips := map[string]calls{}, map[string][]time.Duration{}, map[string]int{}
	for name, s := range sites {
		// An instance's first sweeps read the prices, and enter in the cost ledger the jobs that it lacks.
		s.sweepOnce()
		for left := *manyJobs/5 + 2; s.callsDuring("controller", s.sweepOnce).total() > mostIdleCalls; left-- {
			require.Positive(b, left, "the sweep never comes to rest")
		}
		s.awaitRest()
		s.slow()
		sweeps[name] = s.callsDuring("controller", s.sweepOnce)
	}
	// In turns, so that a busy moment of the machine falls on all alike.
	for range 3 * repeats {
		for name, s := range sites {
			began := time.Now()
			shown := s.Do("list")
			times[name] = append(times[name], time.Since(began))
			if s != none {
				require.Equal(b, listPage, strings.Count(shown, " succeeded "), shown)
			}
		}
	}
	f := figures{"finished-jobs": float64(*manyJobs * 100)}
	for name, s := range sites {
		trips[name] = s.listRoundTrips()
		f["sweep-calls-"+name], f["list-ms-"+name], f["list-serial-calls-"+name] = sweeps[name].total(), milliseconds(median(times[name])), float64(trips[name])
	}
	tenth.measureCost(f, *manyJobs*10)
	many.measureCost(f, *manyJobs*100)
	assert.Equal(b, sweeps["none"], sweeps["many"], "an idle sweep's calls")
	assert.LessOrEqual(b, sweeps["many"].total(), float64(mostIdleCalls), "%v", sweeps["many"])
	assert.LessOrEqual(b, f["list-ms-many"], 1.2*f["list-ms-page"], "the time to list")
	assert.LessOrEqual(b, trips["many"], trips["none"]+1, "list's serial calls")
	f.report(b)
}

// measureCost takes the slowest form of the report, which prints a row for each job.
func (s *site) measureCost(f figures, jobs int) {
	s.slow()
	one := s.Status("job-000000").CostUSD
	var times []time.Duration
	var made calls
	for range repeats {
		var report string
		made = s.callsDuring("submitter", func() {
			began := time.Now()
			report = s.Do("cost", "--json")
			times = append(times, time.Since(began))
		})
		read := harness.Decode[ledger.Report](s.b, report)
		require.Len(s.b, read.Rows, jobs)
		require.InEpsilon(s.b, one*float64(jobs), read.Total.USD, 0.001)
	}
	f[fmt.Sprint("cost-ms-", jobs)], f[fmt.Sprint("cost-calls-", jobs)] = milliseconds(median(times)), made.total()
	assert.Less(s.b, median(times), 5*time.Second, "the time for cost")
	assert.Less(s.b, made.total(), float64(10+jobs/500), "cost reads no record: %v", made)
}

// listRoundTrips adds so much latency that calls made side by side cannot pass for a chain.
func (s *site) listRoundTrips() (trips int) {
	const long = time.Second
	s.Do("local", "fault", "latency", long.String())
	began := time.Now()
	s.Do("list")
	var waveAt time.Time
	for _, call := range s.Calls() {
		if call.Caller == "submitter" && call.Start.After(began) && call.Start.Sub(waveAt) >= long {
			trips, waveAt = trips+1, call.Start
		}
	}
	return trips
}

// addHistory runs one job, and copies all that it leaves in the control bucket under older IDs.
func (s *site) addHistory(jobs int) {
	s.fleet.finish()
	id := s.publishJobs(1, "")[0]
	result := s.AwaitControl(protocol.ResultName(id))
	s.awaitRelease()
	s.awaitRest()
	original := harness.Decode[job.Record](s.b, s.AwaitControl(protocol.RecordName(protocol.KeyOf(id))))

	const width = 8
	uploads, failed := errgroup.WithContext(context.Background())
	uploads.SetLimit(width)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: width}}
	defer client.CloseIdleConnections()
	for i := 1; i < jobs && failed.Err() == nil; i++ {
		record := original
		record.ID, record.SubmittedAt = fmt.Sprintf("job-%06d", i), original.SubmittedAt.Add(-time.Duration(i)*time.Minute)
		record.Job.ID, record.Job.Labels = record.ID, map[string]string{"client": fmt.Sprint("client-", i%20)}
		record.Launches = slices.Clone(record.Launches)
		record.Launches[0].Metered.From = record.SubmittedAt
		record.Attempts = slices.Clone(record.Attempts)
		report := &record.Attempts[0].Report
		report.CommandAt, report.WrittenAt = record.SubmittedAt.Add(20*time.Second), record.SubmittedAt.Add(50*time.Second)
		encoded, err := json.Marshal(record)
		require.NoError(s.b, err)
		for name, content := range map[string]string{
			protocol.RecordName(record.Key()):                    string(encoded),
			protocol.IndexName(record.Key(), record.SubmittedAt): record.ID,
			protocol.ResultName(record.ID):                       strings.ReplaceAll(result, id, record.ID),
		} {
			uploads.Go(func() error { return s.upload(client, s.Vars["MAYFLY_CONTROL_BUCKET"], name, content) })
		}
	}
	require.NoError(s.b, uploads.Wait())
	require.Equal(s.b, "succeeded", s.Status(fmt.Sprintf("job-%06d", jobs-1)).State)
}

// upload is the cheapest way into a bucket: Google's client takes several times as long.
func (s *site) upload(client *http.Client, bucket, name, content string) error {
	address := fmt.Sprintf("%s/upload/storage/v1/b/%s/o?uploadType=media&name=%s", s.controls.Endpoint, bucket, url.QueryEscape(name))
	request, err := http.NewRequest(http.MethodPost, address, strings.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.controls.Token)
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	said, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("upload %s: %s", name, said)
	}
	return err
}
