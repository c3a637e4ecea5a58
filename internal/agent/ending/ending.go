// Package ending holds the errors that say how an attempt ends, and so whether the job or the VM is to blame.
package ending

import (
	"errors"
	"fmt"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Ending is how an attempt ends. As an error it keeps its kind and message however it is wrapped.
type Ending struct {
	Kind     protocol.Ending
	Message  string
	ExitCode *int
	// Grace is the time from SIGTERM to SIGKILL, for the kind EndHalted.
	Grace time.Duration
}

func (e *Ending) Error() string { return e.Message }

// New makes an ending of any kind.
func New(kind protocol.Ending, format string, args ...any) *Ending {
	return &Ending{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Unmet is for something that the job names and cannot have, on this VM or any other.
func Unmet(format string, args ...any) *Ending { return New(protocol.EndUnmet, format, args...) }

// Broken is for a fault of the VM or the cloud.
func Broken(format string, args ...any) *Ending { return New(protocol.EndBroken, format, args...) }

// Cancelled is for a job or a task that its owner has cancelled.
func Cancelled() *Ending { return New(protocol.EndCancelled, "cancelled on request") }

// Of returns the ending that an error holds. Any other error is taken for a fault of the VM or the cloud.
func Of(err error) Ending {
	if known, ok := errors.AsType[*Ending](err); ok {
		return *known
	}
	return *Broken("%v", err)
}
