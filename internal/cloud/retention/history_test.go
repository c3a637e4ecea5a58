package retention

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHistorySaysWhenAJobLostWhat(t *testing.T) {
	s := newSite(t)
	began := s.now
	s.put(s.Data, code, 1000)
	s.run(withCode("a"))
	s.run(withCode("b"))
	s.sweepAfter(0)
	s.sweepAfter(2 * week)
	s.now = s.now.Add(week)
	s.rm("a")

	histories, err := s.Histories(t.Context())
	require.NoError(t, err)
	require.Len(t, histories, 2)
	type step struct {
		after time.Duration
		bytes int64
	}
	steps := map[string][]step{}
	for _, history := range histories {
		for i, size := range history {
			if i == 0 {
				steps[size.ID] = []step{{0, size.Bytes.Total()}}
			} else if size.Bytes != history[i-1].Bytes {
				steps[size.ID] = append(steps[size.ID], step{size.EnteredAt.Sub(began), size.Bytes.Total()})
			}
		}
	}
	assert.Equal(t, map[string][]step{"a": {{0, 621}, {2 * week, 611}, {3 * week, 0}}, "b": {{0, 621}, {2 * week, 611}}}, steps)
}
