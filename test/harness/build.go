// Package harness uses Mayfly as a user would, against a local cloud that each test has to itself.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"mayfly.dev/mayfly/test/sample"
)

var binDir string

// Binary returns the path of a program that Main has built.
func Binary(name string) string { return filepath.Join(binDir, name) }

// Main builds the programs, with the race detector if the tests have it, and runs the tests.
// A program is a folder of cmd, or a path from the top of the repository that starts with "./".
func Main(m *testing.M, programs ...string) int {
	var err error
	binDir, err = os.MkdirTemp("", "mayfly-bin-")
	if err == nil {
		defer os.RemoveAll(binDir)
		err = build(programs)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func build(programs []string) error {
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	// Half of the time of a link goes on what only a debugger reads.
	args := []string{"build", "-o", binDir, fmt.Sprint("-race=", race), "-ldflags=-w"}
	for _, program := range programs {
		if !strings.HasPrefix(program, "./") {
			program = "./cmd/" + program
		}
		args = append(args, program)
	}
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = sample.Root(), os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // As the Makefile builds, so that they share a cache.
	if race {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
	}
	return cmd.Run()
}

// offlineVariables keep a client on this machine. Nothing should look beyond it, and these make such a mistake fail.
var offlineVariables = []string{
	"GCE_METADATA_HOST=127.0.0.1:1", "GCE_METADATA_IP=127.0.0.1:1", "GCE_METADATA_ROOT=127.0.0.1:1",
	"HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=", "no_proxy=",
}

// raceOptions spares each program the second for which the race detector sleeps at its exit.
const raceOptions = "GORACE=atexit_sleep_ms=0"

// StayOffline gives the test's own process the variables that every command gets, for the sake of the clients and
// clouds that run in it. A TestMain calls it unless its tests are meant to reach Google Cloud.
func StayOffline() {
	for _, variable := range append(offlineVariables, raceOptions) {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
}
