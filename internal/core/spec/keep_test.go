package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/spec"
)

func TestKeepReachesTheTasksOfAnArray(t *testing.T) {
	array := valid(t, "run: x\ncount: 2\nkeep: Newest")
	assert.Equal(t, spec.KeepNewest, array.WithDefaults().Task("sweep.1", 1).Keep)
}

func TestAJobWithoutKeepIsStoredAsBefore(t *testing.T) {
	job := valid(t, "run: x")
	assert.JSONEq(t, `{"run": "x", "retries": 0}`, string(job.JSON()), "or its digest would change")
	assert.NotContains(t, string(job.WithDefaults().JSON()), "keep", "a retry takes its digest from this")
}

func TestKeepTakesNoCount(t *testing.T) {
	_, err := parse("run: x\nkeep: 3", spec.Flags{})
	assert.ErrorContains(t, err, `line 2: keep: "3" is no choice; write all, or newest`)
}
