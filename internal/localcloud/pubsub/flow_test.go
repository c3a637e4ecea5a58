package pubsub

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalsPauseTheWholeSubscription(t *testing.T) {
	for refusals, want := range map[int]time.Duration{0: 0, 1: 500 * time.Millisecond, 5: 40500 * time.Millisecond, 8: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			f := newFlow(2 * time.Minute)
			f.underWay = refusals
			for range refusals {
				f.end(false)
			}
			began := time.Now()
			require.True(t, f.begin(t.Context()))
			assert.Equal(t, want, time.Since(began), "after %d refusals", refusals)
		})
	}
}

func TestTheWindowOpensWithAcknowledgements(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow(0)
		round := func(acknowledged bool) (pushes int) {
			ctx, stop := context.WithTimeout(t.Context(), time.Hour)
			defer stop()
			for f.begin(ctx) {
				pushes++
			}
			for range pushes {
				f.end(acknowledged)
			}
			return pushes
		}
		assert.Equal(t, []int{4, 8, 16, 4}, []int{round(true), round(true), round(false), round(true)})
	})
}
