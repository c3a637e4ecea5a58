// Package removal deletes the data of finished jobs: it chooses the jobs, says what would go, and has the controller delete it.
package removal

import (
	"context"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/progress"
)

// waitLimit is how long one job's data may take to go.
const waitLimit = 15 * time.Minute

// Removal is what goes, and what stays, of some finished jobs.
type Removal struct {
	Jobs []retention.Plan
	// Live are the jobs that match, and are left because they are not over.
	Live []string

	records []job.Base
}

// Plan works out what a choice would remove, and deletes nothing.
func Plan(ctx context.Context, c *client.Client, choice Choice) (Removal, error) {
	r := Removal{Live: []string{}}
	var err error
	if len(choice.IDs) > 0 {
		r.records, err = named(ctx, c, choice.IDs)
	} else {
		r.records, r.Live, err = matching(ctx, c, choice)
	}
	if err != nil {
		return r, err
	}
	r.Jobs, err = c.Stored().Plan(ctx, r.records)
	return r, err
}

// Bytes is how much the removal frees.
func (r *Removal) Bytes() int64 { return freed(r.Jobs) }

// Apply has the data deleted, and returns once it is gone. Jobs then says what did happen, which may differ from
// the plan: another job may have come to refer to some of the data meanwhile.
func (r *Removal) Apply(ctx context.Context, c *client.Client, report progress.Reporter) error {
	slow := time.AfterFunc(client.AnswerLimit, func() {
		report.Say("Waiting for the submit function to finish. The removal goes on without this command.")
	})
	err := c.Remove(ctx, r.records, waitLimit)
	slow.Stop()
	if err != nil {
		return err
	}
	left, err := c.Stored().Plan(ctx, r.records)
	if err != nil {
		return fmt.Errorf("the jobs are removed, but what stays of them could not be read: %w", err)
	}
	for i := range r.Jobs {
		r.Jobs[i] = r.Jobs[i].Outcome(left[i])
	}
	if bytes := freed(left); bytes > 0 {
		return fmt.Errorf("%s are still there, as other jobs came or went meanwhile; run the same command again", show.Size(bytes))
	}
	return nil
}

func freed(plans []retention.Plan) (bytes int64) {
	for _, plan := range plans {
		bytes += plan.Freed.Total()
	}
	return bytes
}
