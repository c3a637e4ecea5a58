package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// Google changes a Spot price once a day at most.
	priceLife = 12 * time.Hour
	// priceRetry follows a refresh that got nothing, and priceReread a look that found no fresh prices.
	priceRetry  = time.Hour
	priceReread = 10 * time.Minute
	// A price outside these shares of the catalog's list price is more likely in another unit than true.
	leastOfList, mostOfList = 0.05, 1.5
)

// PriceCache spares a read of the prices at each visit. Its zero value is ready.
type PriceCache struct{ atomic.Pointer[cachedPrices] }

type cachedPrices struct {
	store.Stored[placement.Prices]
	rereadAt time.Time
}

func (c *Controller) policy() job.Policy {
	policy := c.Policy
	policy.Caps = c.Deployment.Caps
	if cached := c.Prices.Load(); cached != nil {
		policy.Market.Prices = cached.Value
	}
	return policy
}

// loadPrices reads the prices unless those in hand are fresh.
func (c *Controller) loadPrices(ctx context.Context) {
	now := c.Clock.Now()
	cached := c.Prices.Load()
	if cached != nil && (now.Before(cached.Value.DueAt) || now.Before(cached.rereadAt)) {
		return
	}
	stored, err := store.Load[placement.Prices](ctx, c.Control, protocol.PricesName)
	if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
		c.Log.Warn("read failed", "error", err)
		return
	}
	// A sweep may have brought newer ones meanwhile.
	c.Prices.CompareAndSwap(cached, &cachedPrices{stored, now.Add(priceReread)})
}

// refreshPrices asks Google for each Spot price once they are due. Whatever it does not give keeps its last price.
func (c *Controller) refreshPrices(ctx context.Context) {
	c.loadPrices(ctx)
	old, now := c.Prices.Load(), c.Clock.Now()
	if old == nil || now.Before(old.Value.DueAt) {
		return
	}
	prices := placement.Prices{Version: protocol.Version, AsOf: old.Value.AsOf, DueAt: now.Add(priceRetry), Spot: map[string]float64{}}
	maps.Copy(prices.Spot, old.Value.Spot)
	fresh, err := c.askPrices(ctx)
	if err != nil {
		c.Log.Warn("some prices were not refreshed", "refreshed", len(fresh), "error", err)
	}
	if maps.Copy(prices.Spot, fresh); len(fresh) > 0 {
		prices.AsOf, prices.DueAt = now, now.Add(priceLife)
	}
	generation, err := store.WriteJSON(ctx, c.Control, protocol.PricesName, prices, old.Generation)
	if errors.Is(err, store.ErrConflict) {
		c.Prices.CompareAndSwap(old, &cachedPrices{Stored: old.Stored}) // Another sweep's are read next time.
		return
	}
	if err != nil {
		c.Log.Warn("prices not stored", "error", err)
		prices.DueAt, generation = now.Add(priceRetry), old.Generation
	}
	c.Prices.Store(&cachedPrices{Stored: store.Stored[placement.Prices]{Value: prices, Generation: generation}})
}

func (c *Controller) askPrices(ctx context.Context) (map[string]float64, error) {
	type listed struct {
		machine, region string
		listPrice       float64
	}
	var all []listed
	for _, machine := range c.Policy.Market.Catalog.Machines {
		for _, region := range c.Policy.Market.Regions {
			// Google has no price history for GPUs that are attached to a machine.
			if listing, sold := machine.Regions[region]; sold && !machine.AttachGPUs {
				all = append(all, listed{machine.Type, region, listing.ListPrice()})
			}
		}
	}
	var mu sync.Mutex
	prices := map[string]float64{}
	err := each(all, func(l listed) error {
		usd, err := c.Compute.SpotPrice(ctx, l.machine, l.region)
		if err != nil || usd == 0 {
			return err
		}
		if usd < leastOfList*l.listPrice || usd > mostOfList*l.listPrice {
			return fmt.Errorf("$%g an hour cannot be the Spot price of %s, which lists at $%g", usd, l.machine, l.listPrice)
		}
		mu.Lock()
		defer mu.Unlock()
		prices[placement.PriceKey(l.machine, l.region)] = usd
		return nil
	})
	return prices, err
}
