package proctree

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// macOS shows a process's pipes only through C. So the usual filters are taken to read what all the others print.
const everyPipe pipe = 1

var filters = []string{"tee", "grep", "sed", "awk", "ts"}

func traitsOf(pid int) traits {
	t := traits{arguments: argumentsOf(pid)}
	if e, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		t.caught, t.ignored, t.group = signals(e.Proc.P_sigcatch), signals(e.Proc.P_sigignore), int(e.Eproc.Pgid)
	}
	t.session, _ = unix.Getsid(pid) // A process that is gone has none.
	if slices.Contains(filters, t.program()) {
		t.input = everyPipe
	} else {
		t.outputs = []pipe{everyPipe}
	}
	return t
}

// These cannot be seen here.
func openPipes(int, func(pipe) bool) []*os.File { return nil }
func hasTermPending(int) bool                   { return false }
func awaitedChild(int) int                      { return 0 }
