package look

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
