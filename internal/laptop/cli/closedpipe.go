package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"mayfly.dev/mayfly/internal/core/job"
)

// catchSIGPIPE makes a write to a closed pipe fail, where it would end the program without a word.
func catchSIGPIPE() (restore func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

// pipeClosed ends a command whose reader has gone, as head does, and says so if the job still bills.
func (a *app) pipeClosed(status job.Status) error {
	if status.State.Final() {
		return exitError{status: exitClosedPipe}
	}
	_, isFile := a.stderr.(*os.File)
	notice := "mayfly: the output was closed. " + a.goesOn(status.ID)
	if _, err := fmt.Fprintln(a.stderr, notice); err != nil && isFile {
		// With 2>&1 it was the same pipe, and only the terminal is left.
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			defer terminal.Close()
			fmt.Fprintln(terminal, notice)
		}
	}
	return exitError{status: exitClosedPipe}
}
