package spec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/placement"
)

func TestRetain(t *testing.T) {
	parse := func(text string) (Job, error) {
		return Parse([]byte("run: train\nretain: "+text), Options{Market: placement.WholeMarket()})
	}
	for text, stored := range map[string]string{"30d": "30d", "36h": "36h", "3650d": "3650d", "Forever": "forever"} {
		job, err := parse(text)
		require.NoError(t, err)
		assert.Contains(t, string(job.JSON()), `"retain":"`+stored+`"`)
	}
	for _, text := range []string{"30", "0", "-1d", "3651d", "never", "1 month"} {
		_, err := parse(text)
		assert.ErrorContains(t, err, "such as 30d, or forever", text)
	}
}
