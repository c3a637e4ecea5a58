// Package controller moves jobs along: observe, decide, save, act. It keeps nothing between calls but what spares it reads,
// and any number of its handlers may work on one job at once.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Compute is what the controller needs of Compute Engine. See gce.Client for the contracts.
type Compute interface {
	Insert(ctx context.Context, request gce.Request) (job.Insert, error)
	InsertOperation(ctx context.Context, zone, name string) (job.Insert, error)
	VM(ctx context.Context, ref gce.Ref) (gce.Instance, error)
	History(ctx context.Context, ref gce.Ref) (job.History, error)
	Disk(ctx context.Context, ref gce.Ref) (job.Presence, error)
	Assign(ctx context.Context, ref gce.Ref, seen gce.Instance, assignment protocol.Assignment) error
	DeleteVM(ctx context.Context, ref gce.Ref) error
	DeleteDisk(ctx context.Context, ref gce.Ref) error
	Inventory(ctx context.Context) (gce.Inventory, error)
	SpotPrice(ctx context.Context, machineType, region string) (float64, error)
}

// Publisher is what the controller needs of Pub/Sub.
type Publisher interface {
	Publish(ctx context.Context, topic string, data []byte, attributes map[string]string) (string, error)
}

// Clock tells the time and lets it pass.
type Clock interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
}

// Controller serves one deployment.
type Controller struct {
	Deployment protocol.Deployment
	Policy     job.Policy
	// Patience is how long a hint waits for a changing VM before it asks to be delivered again.
	Patience time.Duration
	// Prices and Filing may be shared by controllers of one deployment.
	Prices *PriceCache
	Filing *Filing

	Control   store.Objects
	Data      store.Objects
	Compute   Compute
	Publisher Publisher
	Clock     Clock
	Log       *slog.Logger

	// serving marks a copy whose visits are made for the queue, which will hear their bells itself.
	serving bool
	// newcomers is set in a copy whose visits may let several jobs into the queue at once.
	newcomers *newcomers
}

// Connect builds a controller on Google's clients.
func Connect(ctx context.Context, access cloudapi.Access, deployment protocol.Deployment, log *slog.Logger) (*Controller, error) {
	if err := deployment.Validate(); err != nil {
		return nil, err
	}
	storage, storageErr := store.NewClient(ctx, access)
	compute, computeErr := gce.NewClient(ctx, access, deployment)
	publisher, publisherErr := events.NewPublisher(ctx, access, deployment.Project)
	if err := errors.Join(storageErr, computeErr, publisherErr); err != nil {
		return nil, err
	}
	return &Controller{
		Deployment: deployment,
		Policy:     job.DefaultPolicy(deployment.Market()),
		Patience:   20 * time.Second,
		Prices:     &PriceCache{},
		Filing:     &Filing{},
		Control:    storage.Bucket(deployment.ControlBucket),
		Data:       storage.Bucket(deployment.DataBucket).WithReadLimit(protocol.MaxReportBytes),
		Compute:    compute,
		Publisher:  publisher,
		Clock:      wallClock{},
		Log:        log,
	}, nil
}

type wallClock struct{}

func (wallClock) Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (wallClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
