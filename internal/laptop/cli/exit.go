package cli

import (
	"errors"
	"fmt"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/localcloud"
)

// The exit statuses. Scripts depend on them.
const (
	exitOK          = 0
	exitJobFailed   = 1
	exitBadInput    = 2
	exitCloud       = 3
	exitCancelled   = 4
	exitWaitTimeout = 5
	// exitInterrupted is what a shell gives for Ctrl-C.
	exitInterrupted = 130
	// exitClosedPipe is what a shell gives for SIGPIPE.
	exitClosedPipe = 141
)

// exitError ends a command with a status. Its message is empty if all has been said.
type exitError struct {
	status  int
	message string
}

func (e exitError) Error() string { return e.message }

func badInput(format string, args ...any) error {
	return exitError{exitBadInput, fmt.Sprintf(format, args...)}
}

// statusOf blames the cloud or the configuration for any error that does not say otherwise.
func statusOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	if _, invalid := errors.AsType[spec.Problems](err); invalid || errors.Is(err, client.ErrNoJob) || errors.Is(err, client.ErrNotAnArray) || errors.Is(err, deploy.ErrNotDeployed) || localcloud.IsRefusal(err) {
		return exitBadInput
	}
	return exitCloud
}

// verdict turns a final status into the outcome of run and wait.
func verdict(status job.Status) error {
	switch {
	case status.State == job.Succeeded:
		return nil
	case status.State == job.Cancelled:
		return exitError{status: exitCancelled}
	case status.State == job.Rejected:
		return exitError{status: exitBadInput}
	case status.Reason != nil && status.Reason.BlamesCloud():
		return exitError{status: exitCloud}
	default:
		return exitError{status: exitJobFailed}
	}
}
