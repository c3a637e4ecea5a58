package spec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/placement"
)

func TestRetain(t *testing.T) {
	parse := func(text string) (Job, error) {
		return Parse([]byte("run: train\nretain: "+text), Options{Market: placement.WholeMarket()})
	}
	for text, stored := range map[string]string{"30d": "30d", "36h": "36h", "3650d": "3650d", "Forever": "forever", "6m": "6m", "30D": "30d", "1H30M": "1h30m"} {
		job, err := parse(text)
		require.NoError(t, err)
		assert.Contains(t, string(job.JSON()), `"retain":"`+stored+`"`)
	}
	for _, text := range []string{"30", "0", "-1d", "3651d", "never", "1 month"} {
		_, err := parse(text)
		require.ErrorContains(t, err, "such as 30d, or forever", text)
	}
	for _, text := range []string{"6M", "6 M", "1.5M", "1d6M"} {
		_, err := parse(text)
		require.ErrorContains(t, err, "could mean months", text)
	}
	_, err := parse("1d\ntimeout: 30M")
	assert.NoError(t, err, "no job runs for months")
}
