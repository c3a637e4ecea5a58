package controller

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/placement"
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
	bucket, c := newBooks()
	fresh := placement.Prices{DueAt: time.Now().Add(priceLife), Spot: map[string]float64{"machine": 1}}
	c.Prices = &PriceCache{}
	c.Control = overtaken{bucket, func() { c.Prices.Store(&cachedPrices{Stored: store.Stored[placement.Prices]{Value: fresh}}) }}
	c.loadPrices(t.Context())
	assert.Equal(t, fresh, c.policy().Market.Prices)
}
