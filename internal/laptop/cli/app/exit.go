package app

import (
	"errors"
	"fmt"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/localcloud"
)

// The exit statuses. Scripts depend on them.
const (
	ExitOK          = 0
	ExitJobFailed   = 1
	ExitBadInput    = 2
	ExitCloud       = 3
	ExitCancelled   = 4
	ExitWaitTimeout = 5
	// ExitInterrupted is what a shell gives for Ctrl-C.
	ExitInterrupted = 130
	// ExitClosedPipe is what a shell gives for SIGPIPE.
	ExitClosedPipe = 141
)

// ExitStatusHelp ends the help of the commands that wait for a job.
const ExitStatusHelp = `Exit status: 0 the job succeeded, 1 it failed, 2 bad input or rejected,
3 cloud or configuration trouble, 4 cancelled, 5 the wait timed out.`

// ExitError ends a command with a status. Its message is empty if all has been said.
type ExitError struct {
	Status  int
	Message string
}

func (e ExitError) Error() string { return e.Message }

// StatusOf blames the cloud or the configuration for any error that does not say otherwise.
func StatusOf(err error) int {
	if exit, ok := errors.AsType[ExitError](err); ok {
		return exit.Status
	}
	namesNothing := errors.Is(err, client.ErrNoJob) || errors.Is(err, client.ErrNotAnArray) || errors.Is(err, deploy.ErrNotDeployed)
	if namesNothing || badinput.Is(err) || localcloud.IsRefusal(err) {
		return ExitBadInput
	}
	return ExitCloud
}

// Verdict turns a final status into the outcome of run and wait.
func Verdict(status job.Status) error {
	switch {
	case status.State == job.Succeeded:
		return nil
	case status.State == job.Cancelled:
		return ExitError{Status: ExitCancelled}
	case status.State == job.Rejected:
		return ExitError{Status: ExitBadInput}
	case status.Reason != nil && status.Reason.BlamesCloud():
		return ExitError{Status: ExitCloud}
	default:
		return ExitError{Status: ExitJobFailed}
	}
}

// Unconfirmed fails an operator's command that is not known to be saved.
// A script that stops spend must not take silence for success.
func (a *App) Unconfirmed(action protocol.Action) error {
	return ExitError{ExitCloud, fmt.Sprintf("the %s is published, but the submit function has not confirmed it. "+
		"It takes effect once the function answers, unless a later command overrules it; see \"%s\"", action, a.Command("doctor"))}
}
