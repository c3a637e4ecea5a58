package client

import (
	"context"
	"errors"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Conditions returns what the controller goes by when it places a job.
func (c *Client) Conditions(ctx context.Context) (placement.Prices, []placement.Lesson, error) {
	prices, priceErr := c.prices(ctx)
	lessons, lessonErr := store.ReadLessons(ctx, c.control, time.Now())
	return prices, lessons, errors.Join(priceErr, lessonErr)
}

func (c *Client) prices(ctx context.Context) (placement.Prices, error) {
	prices, _, err := store.ReadJSON[placement.Prices](ctx, c.control, protocol.PricesName)
	return prices, store.Ignore(err, store.ErrNotFound)
}
