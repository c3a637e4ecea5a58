package machines

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// willing is a provider that takes any request which is still wanted.
type willing struct{ provider.Provider }

func (willing) Create(ctx context.Context, _ provider.Request) (job.Creation, error) {
	return job.Creation{}, ctx.Err()
}

func TestAHandlerThatHasStoodStillAsksForNoVM(t *testing.T) {
	for name, c := range map[string]struct {
		requestAge, expiry, lookAge time.Duration
		want                        error
	}{
		"in time":                      {time.Minute, 15 * time.Minute, time.Minute, nil},
		"as the launch expires":        {14 * time.Minute, 15 * time.Minute, 5 * time.Minute, context.DeadlineExceeded},
		"late in a long wait":          {80 * time.Minute, 2 * time.Hour, time.Second, nil},
		"on an old look during a wait": {80 * time.Minute, 2 * time.Hour, 80 * time.Minute, context.DeadlineExceeded},
	} {
		tracker := &Tracker{Provider: willing{}, Now: time.Now, Policy: job.DefaultPolicy(placement.NewMarket("us-central1")), lookedAt: time.Now().Add(-c.lookAge)}
		record := &job.Record{Base: job.Base{Job: spec.Job{GPU: spec.GPUs{{Model: "H100", Count: 1}}}}}
		requested := time.Now().Add(-c.requestAge)
		_, err := tracker.create(t.Context(), record, &job.Launch{Offer: placement.Offer{Machine: "a3-highgpu-1g"}, RequestedAt: requested, ExpiresAt: requested.Add(c.expiry)})
		assert.ErrorIs(t, err, c.want, name)
	}
}
