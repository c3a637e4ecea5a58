package client

import (
	"context"

	"mayfly.dev/mayfly/internal/core/usage"
)

// Advise says what cheaper GPU a job's figures point to. It returns nil unless the case is plain, and all could be read.
func (c *Client) Advise(ctx context.Context, id string, figures Usage) *usage.Advice {
	if !usage.Telling(figures.Runs) {
		return nil
	}
	record, err := c.find(ctx, id)
	sharers := max(record.Job.Parallel, 1)
	if err == nil && record.IsArray() {
		// A task has the rate of its own share of a VM.
		record, err = c.find(ctx, figures.Runs[len(figures.Runs)-1].JobID)
	}
	if err != nil || len(record.Attempts) == 0 || record.Job.Nodes > 1 {
		return nil
	}
	offer, market := record.Launch(record.Attempts[len(record.Attempts)-1].Launch).Offer, c.Deployment.Market()
	machine, _ := market.Catalog.Machine(offer.Machine)
	market.Prices, _ = c.prices(ctx) // Without them, the catalog's count.
	if len(record.Job.Regions) > 0 {
		market.Regions = record.Job.Regions
	}
	return usage.Advise(figures.Runs, usage.Rented{Model: machine.GPU, Offer: offer, Asked: record.Job.GPU, Sharers: sharers}, market)
}
