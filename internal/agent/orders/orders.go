// Package orders is how the agent learns which machine it is on, and what the controller wants of it.
package orders

import (
	"context"
	"encoding/json"
	"fmt"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Source is where a machine's identity and assignments come from. On Compute Engine that is package metadata.
// An assignment is passed on as the controller wrote it, for Parse.
type Source interface {
	// Read returns the machine's identity and its present assignment. After an error it may be called again.
	Read(ctx context.Context) (host Host, assignment string, err error)
	// WatchAssignment passes on the present assignment, and then each change, until it fails or ctx ends.
	// It may skip an assignment that has been replaced already, and may repeat one.
	WatchAssignment(ctx context.Context, changed func(assignment string)) error
	// WatchPreemption calls noticed if the machine is about to be taken away. It returns when it fails or ctx ends.
	WatchPreemption(ctx context.Context, noticed func()) error
	// WatchMaintenance passes on whether the machine is due to be stopped for its host's sake, and then each change of that.
	// It returns when it fails or ctx ends.
	WatchMaintenance(ctx context.Context, changed func(due bool)) error
}

// Host is the machine that the agent runs on.
type Host struct {
	// ID tells it from every other machine, also from an earlier one of its name.
	ID string
	// Address is where the other nodes of a group reach it.
	Address string
	// Image is what it booted from.
	Image string
}

// Parse refuses an assignment that is damaged, or of a version that this agent does not know.
func Parse(text string) (protocol.Assignment, error) {
	var assignment protocol.Assignment
	err := json.Unmarshal([]byte(text), &assignment)
	if err == nil && (assignment.Version < protocol.Version || assignment.Version > assignment.LatestVersion()) {
		err = fmt.Errorf("it has version %d and this agent reads up to %d", assignment.Version, assignment.LatestVersion())
	}
	if err != nil {
		return protocol.Assignment{}, fmt.Errorf("the assignment is %w: %w", store.ErrUnreadable, err)
	}
	return assignment, nil
}
