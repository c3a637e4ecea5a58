package app

import (
	"errors"
	"fmt"
	"os"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/laptop/submit"
)

// GoesOn tells a user who leaves a job running how to get back to it.
func (a *App) GoesOn(id string) string {
	return fmt.Sprintf("Job %s continues, and bills while it runs.\n  Reattach: %s\n  Wait:     %s\n  Cancel:   %s",
		id, a.Command("logs -f %s", id), a.Command("wait %s", id), a.Command("cancel %s", id))
}

// Detached ends a command that was interrupted while its job runs.
func (a *App) Detached(id string) error {
	return ExitError{ExitInterrupted, "detached. " + a.GoesOn(id)}
}

// DetachedIfInterrupted is Detached for a submission that was interrupted. It returns any other error as it is.
func (a *App) DetachedIfInterrupted(err error) error {
	if interrupted, ok := errors.AsType[submit.Interrupted](err); ok {
		return a.Detached(interrupted.ID)
	}
	return err
}

// PipeClosed ends a command whose reader has gone, as head does, and says so if the job still bills.
func (a *App) PipeClosed(status job.Status) error {
	if status.State.Final() {
		return ExitError{Status: ExitClosedPipe}
	}
	_, isFile := a.Stderr.(*os.File)
	notice := "mayfly: the output was closed. " + a.GoesOn(status.ID)
	if _, err := fmt.Fprintln(a.Stderr, notice); err != nil && isFile {
		// With 2>&1 it was the same pipe, and only the terminal is left.
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			defer terminal.Close()
			fmt.Fprintln(terminal, notice)
		}
	}
	return ExitError{Status: ExitClosedPipe}
}
