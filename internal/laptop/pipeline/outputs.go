package pipeline

import (
	"fmt"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Outputs gives a step's outputs, as lines of NAME=value. It gives none for an invalid ID, which could hold a line of its own.
func Outputs(status job.Status) string {
	if !spec.ValidReference(status.ID) {
		return ""
	}
	return fmt.Sprintf("mayfly_id=%s\nmayfly_state=%s\nmayfly_cost_usd=%.2f\n", status.ID, status.State, status.CostUSD)
}
