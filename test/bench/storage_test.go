package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

// BenchmarkStorage times storage against cost, each in its slowest form, over jobs that the sweep has taken in.
func BenchmarkStorage(b *testing.B) {
	jobs := *manyJobs * 10
	s := newSite(b)
	s.addHistory(jobs)
	stored := s.addData(jobs)
	for left := jobs/500 + 3; s.callsDuring("controller", s.sweepOnce).total() > mostIdleCalls; left-- {
		require.Positive(b, left, "the sweep never comes to rest")
	}
	s.awaitRest()
	s.slow()

	f, times, printed := figures{"finished-jobs": float64(jobs)}, map[string][]time.Duration{}, map[string]string{}
	// In turns, so that a busy moment of the machine falls on both alike.
	for range 3 * repeats {
		for _, command := range []string{"cost", "storage"} {
			f[command+"-calls"] = s.callsDuring("submitter", func() {
				began := time.Now()
				printed[command] = s.Do(command, "--json")
				times[command] = append(times[command], time.Since(began))
			}).total()
			f[command+"-ms"] = milliseconds(median(times[command]))
		}
	}
	report := harness.Decode[retention.Report](b, printed["storage"])
	require.GreaterOrEqual(b, len(report.Rows), jobs-1)
	assert.Equal(b, stored, report.Total.Bytes)
	assert.LessOrEqual(b, f["storage-ms"], 2*f["cost-ms"], "the time for storage")
	f.report(b)
}

// addData gives each job that addHistory has copied a log, a snapshot and an artifact, and returns their bytes.
func (s *site) addData(jobs int) (bytes int64) {
	const width = 8
	var uploads errgroup.Group
	uploads.SetLimit(width)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: width}}
	defer client.CloseIdleConnections()
	for i := 1; i < jobs; i++ {
		id, content := fmt.Sprintf("job-%06d", i), strings.Repeat("x", 1+i%100)
		for _, name := range []string{
			protocol.LogChunkName(protocol.LogPrefix(id, 1, 0), 0), protocol.SnapshotPrefix(id, 1, 1) + "manifest.json", protocol.ArtifactPrefix(id, 1) + "model",
		} {
			bytes += int64(len(content))
			uploads.Go(func() error { return s.upload(client, s.Vars["MAYFLY_DATA_BUCKET"], name, content) })
		}
	}
	require.NoError(s.b, uploads.Wait())
	return bytes
}
