package cli

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/localcloud"
)

// conditionsLimit is how long the latest prices are waited for.
const conditionsLimit = 5 * time.Second

// market is what a deployment sells, at the catalog's prices and its own rates. Without one, anything may be.
func (a *app) market(chosen *profile) placement.Market {
	market := placement.WholeMarket()
	if chosen != nil {
		market = chosen.Market()
	}
	if a.isLocal() {
		market.Timing = localcloud.Timing
	}
	return market
}

// conditions adds the latest prices and lessons to a draft, if they can be had. It starts no local cloud for them.
func (a *app) conditions(ctx context.Context, d *draft) {
	ctx, cancel := context.WithTimeout(ctx, conditionsLimit)
	defer cancel()
	if dir, err := a.localHome(); err == nil && a.isLocal() {
		if _, err := dir.Connect(ctx); err != nil {
			return
		}
	}
	c, err := a.connect(ctx)
	if err == nil {
		d.market.Prices, d.lessons, err = c.Conditions(ctx)
	}
	if err == nil {
		d.caps, err = c.Caps(ctx)
	}
	if err != nil {
		a.say("Note: going by the prices of %s, as the deployment's could not be read: %.200v", d.market.PricesAsOf(), err)
	}
}
