package client

import (
	"context"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/usage"
)

// Utilisation is the GPUs' figures without their history, and what they suggest.
type Utilisation struct {
	Usage
	Advice *usage.Advice `json:"advice"`
}

// Utilisation returns nil if a job has no figures.
func (c *Client) Utilisation(ctx context.Context, status job.Status) (*Utilisation, error) {
	if len(status.Attempts) == 0 && status.Tasks == nil {
		return nil, nil
	}
	figures, err := c.Usage(ctx, status.ID)
	if err != nil || len(figures.Runs) == 0 {
		return nil, err
	}
	u := &Utilisation{figures, c.Advise(ctx, status.ID, figures)}
	for _, run := range u.Runs {
		for i := range run.GPUs {
			run.GPUs[i].Points = nil
		}
	}
	return u, nil
}
