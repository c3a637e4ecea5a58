// Package metadata takes a VM's identity and orders from Compute Engine's metadata server.
package metadata

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"cloud.google.com/go/compute/metadata"

	"mayfly.dev/mayfly/internal/agent/orders"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const assignmentPath = "instance/attributes/" + protocol.AssignmentKey

// Server is a metadata server.
type Server interface {
	Get(ctx context.Context, path string) (string, error)
	// Subscribe passes on a value, and then each change of it, until it fails or ctx ends.
	Subscribe(ctx context.Context, path string, changed func(value string)) error
}

// Source is an orders.Source on a metadata server.
type Source struct{ Server Server }

// Read implements orders.Source.
func (s Source) Read(ctx context.Context) (host orders.Host, assignment string, err error) {
	var errs [4]error
	host.ID, errs[0] = s.Server.Get(ctx, "instance/id")
	host.Image, errs[1] = s.Server.Get(ctx, "instance/image")
	host.Address, errs[2] = s.Server.Get(ctx, "instance/network-interfaces/0/ip")
	assignment, errs[3] = s.Server.Get(ctx, assignmentPath)
	if err := errors.Join(errs[:]...); err != nil {
		return orders.Host{}, "", fmt.Errorf("read the instance's metadata: %w", err)
	}
	return host, assignment, nil
}

// WatchAssignment implements orders.Source.
func (s Source) WatchAssignment(ctx context.Context, changed func(assignment string)) error {
	return s.Server.Subscribe(ctx, assignmentPath, changed)
}

// WatchPreemption implements orders.Source.
func (s Source) WatchPreemption(ctx context.Context, noticed func()) error {
	return s.Server.Subscribe(ctx, "instance/preempted", func(value string) {
		if strings.TrimSpace(value) == "TRUE" {
			noticed()
		}
	})
}

// WatchMaintenance implements orders.Source. A VM that migrates is warned too, but loses nothing.
func (s Source) WatchMaintenance(ctx context.Context, changed func(due bool)) error {
	return s.Server.Subscribe(ctx, "instance/maintenance-event", func(value string) {
		changed(strings.TrimSpace(value) == "TERMINATE_ON_HOST_MAINTENANCE")
	})
}

// Client is this VM's own Server, through Google's library.
type Client struct{}

// Get implements Server.
func (Client) Get(ctx context.Context, path string) (string, error) {
	value, err := metadata.GetWithContext(ctx, path)
	return strings.TrimSpace(value), err
}

// Subscribe implements Server.
func (Client) Subscribe(ctx context.Context, path string, changed func(value string)) error {
	return metadata.SubscribeWithContext(ctx, path, func(_ context.Context, value string, exists bool) error {
		if exists {
			changed(value)
		}
		return nil
	})
}
