package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAgeThatCouldMeanMonthsChoosesNothing(t *testing.T) {
	_, err := rmOptions{olderThan: "1M"}.matcher(time.Now())
	require.ErrorContains(t, err, "could mean months")
	_, err = rmOptions{olderThan: "1m"}.matcher(time.Now())
	assert.NoError(t, err)
}
