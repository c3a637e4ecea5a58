package agent

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// ending is an error that knows how it ends an attempt.
type ending struct {
	kind     protocol.Ending
	message  string
	exitCode *int
	// grace is the time that a halt gives the job after SIGTERM.
	grace time.Duration
}

func (e *ending) Error() string { return e.message }

// unmet is for something that the job names and cannot have, on this VM or any other.
func unmet(format string, args ...any) *ending {
	return &ending{kind: protocol.EndUnmet, message: fmt.Sprintf(format, args...)}
}

// broken is for a fault of the VM or the cloud.
func broken(format string, args ...any) *ending {
	return &ending{kind: protocol.EndBroken, message: fmt.Sprintf(format, args...)}
}

func cancelled() *ending {
	return &ending{kind: protocol.EndCancelled, message: "cancelled on request"}
}

// blameDisk is for an error from before the command, when only what the job asked for can have filled the disk.
func blameDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return unmet("the disk is full; raise the job's disk: %v", err)
	}
	return err
}

// endingOf blames the cloud for any error that does not say otherwise.
func endingOf(err error) ending {
	if known, ok := errors.AsType[*ending](err); ok {
		return *known
	}
	return *broken("%v", err)
}
