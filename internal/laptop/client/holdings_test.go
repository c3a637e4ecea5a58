package client

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/ledger"
)

func TestDataIsHeldFromAJobsFirstLaunchUntilItsRemoval(t *testing.T) {
	const dollarAMonth = 50 << 30
	day := func(n int) time.Time { return time.Date(2026, 12, n, 0, 0, 0, 0, time.UTC) }
	ranOn := func(n int) []ledger.Launch { return []ledger.Launch{{From: day(n)}} }
	stored := retention.Bytes{Artifacts: dollarAMonth}
	holdings := Holdings([]ledger.Entry{
		{ID: "removed", Launches: ranOn(2), SnapshotBytes: 9 * dollarAMonth},
		{ID: "live.lane0", Array: "live", Launches: ranOn(6), SnapshotBytes: dollarAMonth},
		{ID: "live.lane1", Array: "live", Launches: ranOn(5), SnapshotBytes: dollarAMonth},
	}, [][]retention.Size{
		{{ID: "removed", FinishedAt: day(3), EnteredAt: day(3), Bytes: stored}, {ID: "removed", EnteredAt: day(20)}},
		{{ID: "old", FinishedAt: day(1), EnteredAt: day(9), Bytes: stored}},
	})
	assert.ElementsMatch(t, []ledger.Holding{
		{Job: "removed", Levels: []ledger.Level{{From: day(2), USDPerMonth: 1}, {From: day(20)}}},
		{Job: "old", Levels: []ledger.Level{{From: day(1), USDPerMonth: 1}}},
		{Job: "live", Levels: []ledger.Level{{From: day(5), USDPerMonth: 2}}},
	}, holdings)
}
