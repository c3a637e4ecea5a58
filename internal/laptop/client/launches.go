package client

import (
	"context"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Runners returns the records that hold a job's launches and attempts: its own or, of an array, those of its first lanes.
func (c *Client) Runners(ctx context.Context, id string, mostLanes int) (records []job.Record, unreadLanes int, err error) {
	record, err := c.find(ctx, id)
	if err != nil || !record.IsArray() {
		return []job.Record{record}, 0, store.Ignore(err, store.ErrNotFound)
	}
	lanes := make([]job.Record, min(len(record.Array.Lanes), mostLanes))
	err = transfer.Each(ctx, record.Array.Lanes[:len(lanes)], func(ctx context.Context, i int, lane job.Lane) (err error) {
		lanes[i], err = c.record(ctx, protocol.KeyOf(lane.ID))
		return store.Ignore(err, store.ErrNotFound)
	})
	return lanes, len(record.Array.Lanes) - len(lanes), err
}

// OfferOf returns the terms on which a VM was launched, or the zero offer if no record has them.
func (c *Client) OfferOf(ctx context.Context, vm string) (placement.Offer, error) {
	name, ours := protocol.ParseVMName(vm)
	if !ours || name.Deployment != c.Deployment.Name {
		return placement.Offer{}, nil
	}
	record, err := c.record(ctx, name.Key)
	if launch := record.Launch(name.Launch); launch != nil {
		return launch.Offer, nil
	}
	return placement.Offer{}, store.Ignore(err, store.ErrNotFound)
}
