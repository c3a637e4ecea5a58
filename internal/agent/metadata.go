package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/googleapis/gax-go/v2"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const assignmentPath = "instance/attributes/" + protocol.AssignmentKey

// metadataServer is Metadata through Google's client.
type metadataServer struct{}

func (metadataServer) Get(ctx context.Context, path string) (string, error) {
	value, err := metadata.GetWithContext(ctx, path)
	return strings.TrimSpace(value), err
}

func (metadataServer) Subscribe(ctx context.Context, path string, changed func(value string)) error {
	return metadata.SubscribeWithContext(ctx, path, func(_ context.Context, value string, exists bool) error {
		if exists {
			changed(value)
		}
		return nil
	})
}

// Instance is what the metadata server says of this VM.
type Instance struct {
	ID, Address, Image string
}

func readInstance(ctx context.Context, server Metadata) (Instance, protocol.Assignment, error) {
	var vm Instance
	var errs [4]error
	var text string
	vm.ID, errs[0] = server.Get(ctx, "instance/id")
	vm.Image, errs[1] = server.Get(ctx, "instance/image")
	vm.Address, errs[2] = server.Get(ctx, "instance/network-interfaces/0/ip")
	text, errs[3] = server.Get(ctx, assignmentPath)
	if err := errors.Join(errs[:]...); err != nil {
		return vm, protocol.Assignment{}, fmt.Errorf("read the instance's metadata: %w", err)
	}
	assignment, err := parseAssignment(text)
	return vm, assignment, err
}

func parseAssignment(text string) (protocol.Assignment, error) {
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

// subscribe long-polls a metadata value, starting with its current state, until ctx ends.
func (a *agent) subscribe(ctx context.Context, path string, changed func(value string)) {
	for {
		err := a.Metadata.Subscribe(ctx, path, changed)
		if gax.Sleep(ctx, time.Second) != nil {
			return
		}
		a.Log.Warn("metadata watch ended; starting again", "path", path, "error", err)
	}
}

// watchOrders passes on each order whose sequence number is new.
func (a *agent) watchOrders(ctx context.Context) {
	sequence := 0
	a.subscribe(ctx, assignmentPath, func(text string) {
		assignment, err := parseAssignment(text)
		if err != nil {
			a.Log.Error("assignment ignored", "error", err)
		}
		if assignment.Sequence <= sequence {
			return
		}
		sequence = assignment.Sequence
		if assignment.Stop {
			a.interrupt(cancelled())
		}
		if assignment.Move {
			a.interrupt(&ending{kind: protocol.EndMoved, message: "stopped, to go on elsewhere"})
		}
		a.stopInTime(assignment.Order)
		a.relay.pass(assignment.Order)
		// The newest order replaces one that has not been taken.
		select {
		case <-a.orders:
		default:
		}
		a.orders <- assignment.Order
	})
}

// watchPreemption tells the controller at once, so that a successor boots while this VM saves.
func (a *agent) watchPreemption(ctx context.Context) {
	a.subscribe(ctx, "instance/preempted", func(value string) {
		if strings.TrimSpace(value) != "TRUE" {
			return
		}
		a.Log.Info("preemption notice")
		a.reporter.post(ctx, func(r *protocol.Report) { r.Noticed = true })
		a.interrupt(&ending{kind: protocol.EndPreempted, message: "the VM was preempted"})
	})
}
