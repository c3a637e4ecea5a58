package market

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/test/fixture"
)

// overtaken is a bucket whose reads are answered only after something else has happened.
type overtaken struct {
	store.Objects
	meanwhile func()
}

func (o overtaken) Read(ctx context.Context, name string) ([]byte, store.Generation, error) {
	defer o.meanwhile()
	return o.Objects.Read(ctx, name)
}

func TestASlowReadDoesNotBringOldPricesBack(t *testing.T) {
	fresh := placement.Prices{DueAt: time.Now().Add(priceLife), Spot: map[string]float64{"machine": 1}}
	k := Keeper{Prices: &PriceCache{}, Now: time.Now}
	k.Control = overtaken{&fixture.Memory{}, func() { k.Prices.Store(&cachedPrices{Stored: store.Stored[placement.Prices]{Value: fresh}}) }}
	k.LoadPrices(t.Context())
	current, _ := k.Current()
	assert.Equal(t, fresh, current.Prices)
}
