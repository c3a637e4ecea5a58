package view

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
)

func TestTheListShowsARetrysOwnCostAndTheTotalBesideIt(t *testing.T) {
	rows := jobRows([]job.Status{{ID: "train.r2", CostUSD: 5, PriorCostUSD: 3.5}, {ID: "train", CostUSD: 3.5}})
	assert.Contains(t, rows[1], "$1.50 ($5.00 in total)")
	assert.Contains(t, rows[2], "$3.50")
}
