package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// ProcessArguments returns the command line of every process, as any user of the machine could see it.
func ProcessArguments(t testing.TB) string {
	if runtime.GOOS != "linux" {
		listing, err := exec.Command("ps", "-axww", "-o", "args").Output()
		require.NoError(t, err)
		return string(listing)
	}
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	var all []byte
	for _, file := range files {
		line, _ := os.ReadFile(file) // The process may have exited.
		all = append(append(all, line...), '\n')
	}
	return string(all)
}

// Signal signals the process whose ID a job has written down.
func Signal(t testing.TB, written string, signal syscall.Signal) {
	pid, err := strconv.Atoi(strings.TrimSpace(written))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, signal))
}

// Alive reports whether the process whose ID a job has written down still runs.
func Alive(t testing.TB, written string) bool {
	pid, err := strconv.Atoi(strings.TrimSpace(written))
	require.NoError(t, err)
	stat, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "stat")) // Only to tell a zombie, where that can be done.
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}
