package pipeline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
)

func gitLabID(t *testing.T, name string, details ...string) string {
	step, err := StepOf(func(variable string) string {
		return map[string]string{"CI_PROJECT_ID": "7", "CI_PIPELINE_ID": "1234567890", "CI_JOB_NAME": name}[variable]
	})
	require.NoError(t, err)
	return step.JobID(details...)
}

func TestEachStepHasAValidIDOfItsOwn(t *testing.T) {
	long := strings.Repeat("Train: [H100, 3/8] ", 20)
	ids := map[string]bool{}
	for _, id := range []string{
		gitLabID(t, "train"), gitLabID(t, "Train"), gitLabID(t, "train", "ab", "c"), gitLabID(t, "train", "a", "bc"),
		gitLabID(t, long+"1"), gitLabID(t, long+"2"), gitLabID(t, "学習"),
	} {
		assert.True(t, spec.ValidID(id), id)
		assert.False(t, ids[id], id)
		ids[id] = true
	}
	// A run that is repeated after an upgrade must find its job.
	assert.Equal(t, "gl-1234567890-train-ed428cac", gitLabID(t, "train"))
}

func TestAMessageStaysTextInTheSummary(t *testing.T) {
	summary := Summary(job.Status{ID: "a", State: job.Failed, Message: "`` <img src=x>\n# @all", CostUSD: 12.345})
	assert.Contains(t, summary, "\n``` `` <img src=x> # @all ```\n")
	assert.Contains(t, summary, "**$12.35**")
}
