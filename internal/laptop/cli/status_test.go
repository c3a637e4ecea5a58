package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestStatusNamesSkippedCheckpoints(t *testing.T) {
	rows := statusRows(job.Status{Checkpoint: &protocol.Snapshot{Path: "step-9", Skipped: []string{"step-8", "step-7"}, SkippedCount: 5}})
	assert.Contains(t, rows, []string{"Skipped", "step-8, step-7 and 3 more: superseded while saves outran the upload"})
}

func TestKeepAdviceGivesMinutesAndDollars(t *testing.T) {
	assert.Contains(t, keepAdviceText(job.KeepAdvice{SupersededBytes: 9e11, Seconds: 1800, USD: 3.16}), `"keep: newest" would save 30.0 minutes and about $3.16`)
}

func TestTheListShowsARetrysOwnCostAndTheTotalBesideIt(t *testing.T) {
	rows := jobRows([]job.Status{{ID: "train.r2", CostUSD: 5, PriorCostUSD: 3.5}, {ID: "train", CostUSD: 3.5}})
	assert.Contains(t, rows[1], "$1.50 ($5.00 in total)")
	assert.Contains(t, rows[2], "$3.50")
}
