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

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/test/sample"
)

var binDir string

// Binary returns the path of a program that Main has built.
func Binary(name string) string { return filepath.Join(binDir, name) }

// Main builds the programs, and runs the tests.
// A program is a folder of cmd, or a path from the top of the repository that starts with "./".
func Main(m *testing.M, programs ...string) int {
	return runAfter(m, withoutRace, func() error { return build(withoutRace, programs...) })
}

// MainInProcess is Main for tests that use ServeInProcess. The agent has the race detector if the test does.
// The other programs never need it, as their code also runs in the test's process.
func MainInProcess(m *testing.M) int {
	agentMode := withoutRace
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		agentMode = withRace
	}
	return runAfter(m, agentMode, func() error {
		var builds errgroup.Group
		builds.Go(func() error { return build(withoutRace, "mayfly", "./test/harness/standins") })
		builds.Go(func() error { return build(agentMode, "mayfly-agent") })
		return builds.Wait()
	})
}

// runAfter keeps the programs from one run to the next, as Go then links only those that have changed.
// Each package and mode has a folder of its own, because packages run side by side.
func runAfter(m *testing.M, mode buildMode, buildPrograms func() error) int {
	packageDir, err := os.Getwd()
	if err == nil {
		binDir = filepath.Join(sample.Root(), "bin", "tests", filepath.Base(packageDir), mode.name)
		err = os.MkdirAll(binDir, 0o755)
	}
	if err == nil {
		err = buildPrograms()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

type buildMode struct{ name, flag, variable string }

// These are the Makefile's two ways of building, so that they share its cache.
var (
	withoutRace = buildMode{"plain", "-race=false", "CGO_ENABLED=0"}
	withRace    = buildMode{"race", "-race", "CGO_ENABLED=1"}
)

func build(mode buildMode, programs ...string) error {
	// Half of the time of a link goes on what only a debugger reads.
	args := []string{"build", "-o", binDir, mode.flag, "-ldflags=-w"}
	for _, program := range programs {
		if !strings.HasPrefix(program, "./") {
			program = "./cmd/" + program
		}
		args = append(args, program)
	}
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr, cmd.Env = sample.Root(), os.Stderr, append(os.Environ(), mode.variable)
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
// clouds that run in it.
func StayOffline() {
	for _, variable := range append(offlineVariables, raceOptions) {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
}
