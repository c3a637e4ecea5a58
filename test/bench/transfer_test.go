package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	oneFile    = shape{"one-file", 1, 4e9}
	shards     = shape{"shards", 64, 4e9 / 64}
	smallFiles = shape{"small-files", 20_000, 10e3}
)

const (
	leastShare    = 0.97
	leastOfPeer   = 0.97
	leastPackGain = 2
	// timeLimit is half as long again as the link needs for 4 GB. Without it rclone's single stream would take eight minutes a run.
	timeLimit = 47 * time.Second
)

// BenchmarkLink reports each tool's share of a link that is shaped like Cloud Storage's.
func BenchmarkLink(b *testing.B) {
	for _, c := range []struct {
		shape
		ours, peers []tool
	}{
		{oneFile, []tool{artifacts}, []tool{gcloud(32), rclone(32)}},
		{shards, []tool{artifacts, snapshots}, []tool{gcloud(32), rclone(32)}},
		{smallFiles, []tool{artifacts, snapshots}, []tool{gcloud(64), rclone(256)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, c.shape)
			r.seed()
			r.limit = timeLimit
			ups, downs := map[tool]float64{}, map[tool]float64{}
			for _, t := range c.ours {
				ups[t], downs[t] = r.shares(t)
			}
			var peerUp, peerDown float64
			for _, peer := range c.peers {
				up, down := r.shares(peer)
				peerUp, peerDown = max(peerUp, up), max(peerDown, down)
			}
			for _, t := range c.ours {
				switch up, down := ups[t], downs[t]; {
				case c.shape != smallFiles:
					assert.GreaterOrEqual(b, up, max(leastShare, leastOfPeer*peerUp), t.name)
					assert.GreaterOrEqual(b, down, max(leastShare, leastOfPeer*peerDown), t.name)
				case t == snapshots:
					assert.GreaterOrEqual(b, up, leastPackGain*peerUp)
					assert.GreaterOrEqual(b, down, leastPackGain*peerDown)
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// shares prints a row of the table.
func (r *rig) shares(t tool) (up, down float64) {
	ups, downs := r.medianTrip(t)
	describe := func(run timing) string {
		text := fmt.Sprintf("%5.1f %%", 100*run.bytesPerSecond/linkRate)
		if run.stopped {
			assert.NotContains(r.b, t.name, "mayfly", "only a peer is credited without finishing")
			text += " (stopped)"
		}
		return text
	}
	r.row(t, "up "+describe(ups), "down "+describe(downs))
	return ups.bytesPerSecond / linkRate, downs.bytesPerSecond / linkRate
}

// row goes to stdout, as the testing package cuts a benchmark's log at ten lines.
func (r *rig) row(t tool, up, down string) {
	fmt.Printf("%-12s %-16s %-26s %-26s %s\n", r.name, t.name, up, down, strings.Split(t.up, " $")[0])
}

// BenchmarkCPU reports what each tool spends on a gigabyte, with no caps. The store's share is not counted.
func BenchmarkCPU(b *testing.B) {
	r := newRig(b, shape{"shards", 32, shards.size})
	r.seed()
	describe := func(run timing) string {
		return fmt.Sprintf("%.2f s/GB, %.0f MB/s", run.cpu.Seconds()/r.bytes()*1e9, run.bytesPerSecond/1e6)
	}
	for _, t := range []tool{gcloud(32), rclone(32), artifacts, snapshots} {
		up, down := r.medianTrip(t)
		r.row(t, "up "+describe(up), "down "+describe(down))
	}
	b.ReportMetric(0, "ns/op")
}

const mostPeakGrowth = 0.1

// BenchmarkEngineMemory compares the peaks for a snapshot of one file, of 1 GB and of 10 GB.
func BenchmarkEngineMemory(b *testing.B) {
	f := figures{}
	for _, gigabytes := range []int64{1, 10} {
		r := newRig(b, shape{"one-file", 1, gigabytes * 1e9})
		up, down := r.medianTrip(snapshots)
		f[fmt.Sprintf("MB-up-%dGB", gigabytes)], f[fmt.Sprintf("MB-down-%dGB", gigabytes)] = up.peakMB, down.peakMB
	}
	assert.InEpsilon(b, f["MB-up-1GB"], f["MB-up-10GB"], mostPeakGrowth)
	assert.InEpsilon(b, f["MB-down-1GB"], f["MB-down-10GB"], mostPeakGrowth)
	f.report(b)
}
