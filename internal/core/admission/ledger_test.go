package admission

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var noon = time.Date(2026, 12, 31, 12, 0, 0, 0, time.UTC)

func asks(id string, r Request) News {
	r.Ticket, r.Open = 1, true
	if r.Since.IsZero() {
		r.Since = noon
	}
	return News{ID: id, Request: r}
}

func ends(id, value string, spent float64) News {
	return News{ID: id, Request: Request{Ticket: 2, Value: value, Spent: Spend{MonthOf(noon): spent}}, Over: true}
}

func TestAClientAtItsCapHoldsNoOtherUp(t *testing.T) {
	caps := Caps{Limit: Limit{GPUs: 24}, Label: "client", Each: Limit{GPUs: 8}, Values: map[string]Limit{"big": {GPUs: 16}}}
	l := Ledger{}.After([]News{
		asks("a1", Request{Value: "acme", GPUs: 8}), asks("a2", Request{Value: "acme", GPUs: 1}), asks("b1", Request{Value: "big", GPUs: 16}),
	}, caps, noon)
	assert.Equal(t, []string{"a2"}, l.Waiting())
	assert.Contains(t, l.Entries["a2"].Why, "8 GPUs of client=acme")
}

func TestALowPriorityIsServedInTheEnd(t *testing.T) {
	caps := Caps{Limit: Limit{GPUs: 8}}
	l := Ledger{}.After([]News{asks("high-0", Request{GPUs: 1, Priority: 3}), asks("low", Request{GPUs: 8})}, caps, noon)
	hours := 0
	for ; !l.Entries["low"].Granted; hours++ {
		require.Less(t, hours, 10)
		now := noon.Add(time.Duration(hours+1) * time.Hour)
		l = l.After([]News{asks(fmt.Sprint("high-", hours+1), Request{GPUs: 1, Priority: 3, Since: now}), ends(fmt.Sprint("high-", hours), "", 0)}, caps, now)
	}
	assert.Equal(t, 3, hours)
}

func TestMoneyIsHeldThenSpentThenRenewed(t *testing.T) {
	caps := Caps{Limit: Limit{MonthlyUSD: 100}}
	dear := Request{USD: 80, LeastUSD: 10}
	l := Ledger{}.After([]News{asks("a", dear), asks("b", dear), asks("c", dear)}, caps, noon)
	assert.Equal(t, []string{"b", "c"}, l.Waiting())

	l = l.After([]News{ends("a", "", 70), ends("a", "", 70)}, caps, noon)
	assert.InDelta(t, 30, l.Entries["b"].USD, 0, "it gets what is left, and news that is repeated counts once")
	l = l.After([]News{ends("b", "", 25)}, caps, noon)
	assert.Contains(t, l.Entries["c"].Why, "next month")
	assert.True(t, l.After(nil, caps, NextMonth(noon)).Entries["c"].Granted)
}

func TestNoOrderOfNewsPassesACap(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		caps := Caps{Limit: Limit{16, 300}, Label: "client", Each: Limit{8, 100}}
		var l Ledger
		for i := range 30 {
			news := asks(fmt.Sprint(i), Request{
				Value: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "client"), Priority: rapid.IntRange(0, 2).Draw(t, "priority"),
				GPUs: rapid.IntRange(0, 8).Draw(t, "gpus"), USD: float64(rapid.IntRange(5, 150).Draw(t, "usd")), LeastUSD: 5,
			})
			id := fmt.Sprint(rapid.IntRange(0, i).Draw(t, "ending"))
			if e := l.Entries[id]; e.Granted {
				news = ends(id, e.Value, e.USD*rapid.Float64Range(0, 1).Draw(t, "share"))
			}
			l = l.After([]News{news}, caps, noon)
			for value, use := range l.Uses(noon) {
				require.LessOrEqual(t, use.GPUs, caps.Of(value).GPUs)
				require.LessOrEqual(t, use.SpentUSD+use.HeldUSD, caps.Of(value).MonthlyUSD+1e-9)
			}
		}
	})
}

func TestOnlyAsManyLanesYieldAsAnUrgentJobNeeds(t *testing.T) {
	caps, lane := Caps{Limit: Limit{GPUs: 3}}, Request{GPUs: 1, Elastic: true}
	l := Ledger{}.After([]News{asks("a.lane0", lane), asks("a.lane1", lane), asks("a.lane2", lane), asks("a.lane3", lane)}, caps, noon)
	yielding := func() []string { return l.inOrder(func(e Entry) bool { return e.Yield }) }
	l = l.After([]News{asks("later", Request{GPUs: 1, Since: noon.Add(time.Second)})}, caps, noon)
	assert.Empty(t, yielding(), "neither for another lane nor for a later job")
	l = l.After([]News{asks("urgent", Request{GPUs: 2, Priority: 1, Since: noon.Add(time.Minute)})}, caps, noon)
	assert.Equal(t, []string{"a.lane1", "a.lane2"}, yielding())
}
