// Package market keeps what placement knows beyond the catalog: today's Spot prices, and the lessons that jobs have learnt.
package market

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/parallel"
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

// Keeper reads and writes prices and lessons.
type Keeper struct {
	Control  store.Objects
	Provider provider.Provider
	// Market says which machines and regions have prices.
	Market placement.Market
	Prices *PriceCache
	Now    func() time.Time
	Log    *slog.Logger
}

// Current returns the market with the prices in hand, and reports whether those have been read.
func (k Keeper) Current() (placement.Market, bool) {
	cached := k.Prices.Load()
	if cached != nil {
		k.Market.Prices = cached.Value
	}
	return k.Market, cached != nil
}

// LoadPrices reads the prices unless those in hand are fresh.
func (k Keeper) LoadPrices(ctx context.Context) {
	now := k.Now()
	cached := k.Prices.Load()
	if cached != nil && (now.Before(cached.Value.DueAt) || now.Before(cached.rereadAt)) {
		return
	}
	stored, err := store.Load[placement.Prices](ctx, k.Control, protocol.PricesName)
	if store.Ignore(err, store.ErrNotFound) != nil && !store.IsDamaged(err) {
		k.Log.Warn("read failed", "error", err)
		return
	}
	// A sweep may have brought newer ones meanwhile.
	k.Prices.CompareAndSwap(cached, &cachedPrices{stored, now.Add(priceReread)})
}

// RefreshPrices asks Google for each Spot price once they are due. Whatever it does not give keeps its last price.
func (k Keeper) RefreshPrices(ctx context.Context) {
	k.LoadPrices(ctx)
	old, now := k.Prices.Load(), k.Now()
	if old == nil || now.Before(old.Value.DueAt) {
		return
	}
	prices := placement.Prices{Version: protocol.Version, AsOf: old.Value.AsOf, DueAt: now.Add(priceRetry), Spot: map[string]float64{}}
	maps.Copy(prices.Spot, old.Value.Spot)
	fresh, err := k.askPrices(ctx)
	if err != nil {
		k.Log.Warn("some prices were not refreshed", "refreshed", len(fresh), "error", err)
	}
	maps.Copy(prices.Spot, fresh)
	if len(fresh) > 0 {
		prices.AsOf, prices.DueAt = now, now.Add(priceLife)
	}
	generation, err := store.WriteJSON(ctx, k.Control, protocol.PricesName, prices, old.Generation)
	if errors.Is(err, store.ErrConflict) {
		k.Prices.CompareAndSwap(old, &cachedPrices{Stored: old.Stored}) // Another sweep's are read next time.
		return
	}
	if err != nil {
		k.Log.Warn("prices not stored", "error", err)
		prices.DueAt, generation = now.Add(priceRetry), old.Generation
	}
	k.Prices.Store(&cachedPrices{Stored: store.Stored[placement.Prices]{Value: prices, Generation: generation}})
}

func (k Keeper) askPrices(ctx context.Context) (map[string]float64, error) {
	type listed struct {
		machine, region string
		listPrice       float64
	}
	var all []listed
	for _, machine := range k.Market.Catalog.Machines {
		for _, region := range k.Market.Regions {
			// Google has no price history for GPUs that are attached to a machine.
			if listing, sold := machine.Regions[region]; sold && !machine.AttachGPUs {
				all = append(all, listed{machine.Type, region, listing.ListPrice()})
			}
		}
	}
	var mu sync.Mutex
	prices := map[string]float64{}
	err := parallel.Each(all, func(l listed) error {
		usd, err := k.Provider.SpotPrice(ctx, l.machine, l.region)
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
