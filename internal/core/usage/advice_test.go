package usage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

var market = placement.NewMarket("us-central1")

func spotOffer(t *testing.T, model string, count int) placement.Offer {
	offers := market.Offers(placement.Need{GPUs: []placement.GPUs{{Model: model, Count: count}}, Capacity: []placement.Capacity{placement.Spot}})
	require.NotEmpty(t, offers)
	return offers[0].Offer
}

func adviceOn(t *testing.T, model string, sharers int, runs ...*run) *Advice {
	var figures []protocol.Usage
	for _, r := range runs {
		figures = append(figures, r.figures())
	}
	return Advise(figures, Rented{Model: model, Offer: spotOffer(t, model, len(figures[0].GPUs)), Sharers: sharers}, market)
}

func suggested(t *testing.T, advice *Advice) (gpus []string) {
	require.NotNil(t, advice)
	for _, a := range advice.Alternatives {
		gpus = append(gpus, a.GPU)
	}
	return gpus
}

func TestALightJobIsToldWhatASmallerGPUSaves(t *testing.T) {
	advice := adviceOn(t, "H100", 1, newRun(1).show(time.Hour, using(18, 14)))
	require.Equal(t, "L4:1", suggested(t, advice)[0])
	assert.Contains(t, advice.Message, "peak 14 GB and 18 % busy: gpu: L4:1 would do, for $")
	assert.InDelta(t, spotOffer(t, "H100", 1).USDPerHour-spotOffer(t, "L4", 1).USDPerHour, advice.Alternatives[0].SavingUSDPerHour, 0.01)
}

func TestASliceIsAdvisedOnlyToTasksThatCanFillItsGPU(t *testing.T) {
	light := newRun(1).show(time.Hour, using(18, 7))
	assert.Contains(t, suggested(t, adviceOn(t, "H100", 7, light)), "H100:1g.10gb")
	assert.NotContains(t, adviceOn(t, "H100", 1, light).Message, "g.")
}

func TestTheLargestPeakOfAnyAttemptMustFit(t *testing.T) {
	advice := adviceOn(t, "H100", 1, newRun(1).show(time.Minute, using(18, 30)), newRun(1).show(time.Hour, using(18, 14)))
	assert.Equal(t, "A100:1", suggested(t, advice)[0])
}

func TestGPUsThatNeverWorkedArePointedOut(t *testing.T) {
	busy, unused := using(95, 70), using(0, 0)
	advice := adviceOn(t, "H100", 1, newRun(4).show(time.Hour, busy, busy, unused, unused))
	assert.Equal(t, []string{"H100:2"}, suggested(t, advice))
	assert.Contains(t, advice.Message, "only 2 of 4 GPUs worked")

	advice = adviceOn(t, "H100", 1, newRun(1).show(time.Hour, unused))
	assert.Empty(t, suggested(t, advice))
	assert.Contains(t, advice.Message, "no GPU was seen to work")
}

func TestThereIsNoAdviceUnlessTheCaseIsPlain(t *testing.T) {
	light := using(18, 14)
	for name, r := range map[string]*run{
		"busy":                         newRun(1).show(time.Hour, using(90, 14)),
		"short":                        newRun(1).show(9*time.Minute, light),
		"often unread":                 newRun(1).show(time.Hour, light).show(10 * time.Minute),
		"never read":                   newRun(1).show(time.Hour),
		"too large for another":        newRun(1).show(time.Hour, using(18, 75)),
		"spread over two GPUs":         newRun(2).show(time.Hour, light, light),
		"busy until it hung":           newRun(1).show(15*time.Minute, using(95, 14)).show(time.Hour, using(0, 14)),
		"hung before it had got going": newRun(1).show(time.Minute, light).show(time.Hour, using(0, 14)),
	} {
		assert.Nil(t, adviceOn(t, "H100", 1, r), name)
	}
	assert.Nil(t, adviceOn(t, "L4", 1, newRun(1).show(time.Hour, using(18, 4))), "a T4 may not run what an L4 does")
}

func TestAdviceForTheGPUThatAJobHasSaysWhatWouldChange(t *testing.T) {
	light, unused, cheapest := using(18, 14), using(0, 0), spotOffer(t, "L4", 1)
	advise := func(r *run, machine, zone string) *Advice {
		offer := placement.Offer{Machine: machine, Zone: zone, Capacity: placement.Spot, USDPerHour: 2 * cheapest.USDPerHour}
		return Advise([]protocol.Usage{r.figures()}, Rented{Model: "L4", Offer: offer, Asked: spec.GPUs{{Model: "L4", Count: 1}}, Sharers: 1}, market)
	}
	one, two := newRun(1).show(time.Hour, light), newRun(2).show(time.Hour, light, unused)
	smaller := "the same L4:1 on " + cheapest.Machine + " (ask for no more cpus or memory than it has) would do"
	assert.Contains(t, advise(one, "g2-standard-32", cheapest.Zone).Message, smaller)
	assert.Contains(t, advise(two, "g2-standard-24", cheapest.Zone).Message, smaller, "its cpus got it a second GPU")
	assert.Contains(t, advise(one, cheapest.Machine, "europe-west4-a").Message, "the same L4:1 in us-central1 instead of europe-west4")
	assert.Nil(t, advise(one, cheapest.Machine, cheapest.Zone), "only the price has fallen")
}
