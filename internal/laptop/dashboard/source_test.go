package dashboard

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// The sleeps here are on synctest's clock, and take no time.

func TestPagesShareAReadAndKeepItThroughAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads, failure := 0, error(nil)
		s := newSource(t.Context(), time.Minute, func(context.Context) (int, error) {
			reads++
			return reads, failure
		})
		first, second := s.ask(), s.ask()
		assert.Equal(t, []int{1, 1, 1}, []int{first().value, second().value, s.ask()().value})

		time.Sleep(time.Hour)
		assert.Equal(t, 1, reads, "nothing is read unasked")
		failure = errors.New("down")
		stale := s.ask()()
		assert.Equal(t, 1, stale.value)
		assert.Equal(t, freshness{Cause: "down", OldSince: time.Now().Add(-time.Hour)}, freshnessOf(stale.health))

		failure = nil
		time.Sleep(silence)
		assert.Equal(t, freshness{LiveFor: time.Minute + grace}, freshnessOf(s.ask()().health))
	})
}

func TestACloudThatHangsHoldsNoPageUpAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSource(t.Context(), time.Second, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		began := time.Now()
		assert.False(t, s.ask()().known())
		assert.Equal(t, patience, time.Since(began))
		time.Sleep(silence)
		require.ErrorContains(t, s.ask()().err, "no answer for")
	})
}

func TestAReadThatOutlastsAnOutageIsOldAndIsMadeAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		s := newSource(t.Context(), 3*time.Second, func(context.Context) (int, error) {
			if reads++; reads == 2 {
				time.Sleep(30 * time.Second)
			}
			return reads, nil
		})
		s.ask()()
		time.Sleep(4 * time.Second)
		s.ask()
		time.Sleep(31 * time.Second)
		late := s.latest()
		assert.Equal(t, 2, late.value)
		assert.True(t, late.old())
		next := s.ask()()
		assert.Equal(t, 3, next.value)
		assert.False(t, next.old())
	})
}

func TestReadsThatAreAlwaysSlowRestInBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSource(t.Context(), time.Second, func(context.Context) (time.Time, error) {
			time.Sleep(5 * time.Second)
			return time.Now(), nil
		})
		reads := map[time.Time]bool{}
		for range 100 {
			s.ask()
			time.Sleep(time.Second)
			reads[s.latest().value] = true
		}
		assert.InDelta(t, 11, len(reads), 2)
		time.Sleep(time.Minute)
	})
}

func TestAReopenedPageIsNotLiveAndNeverSaysThatNothingBills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const notLive = `#top #freshness[data-live-ms="0"]`
		cloud := &fakeCloud{}
		s := newSite(t, cloud)
		p := s.glance()
		require.Contains(t, p.text("#billing"), "Nothing is billing")
		require.Empty(t, p.all(notLive))

		time.Sleep(time.Hour)
		cloud.survey, cloud.delay = client.Survey{Resources: []client.Resource{vmOf(protocol.Node{JobID: "train", Launch: 1})}}, 4*time.Second
		p = s.glance()
		assert.Len(t, p.all(notLive), 1)
		assert.Equal(t, "Billing now –", p.text(".lead"))
		assert.NotContains(t, p.text("#billing"), "Nothing is billing")
		time.Sleep(3500 * time.Millisecond)
		p = s.glance()
		assert.Empty(t, p.all(notLive))
		assert.Contains(t, p.text("#billing"), "train")

		time.Sleep(time.Hour)
		p = s.glance()
		assert.Len(t, p.all(notLive), 1)
		assert.Contains(t, p.text(".lead"), "Billing as of")
		assert.Contains(t, p.text("#top #old"), "Some of this page is from")
		time.Sleep(time.Minute)
	})
}
