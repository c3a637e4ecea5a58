// Package harness runs the built mayfly binary, as a user would, against a local cloud of its own.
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
	if binDir, err = os.MkdirTemp("", "mayfly-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(binDir)
	args := []string{"build", "-o", binDir}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	for _, program := range programs {
		if !strings.HasPrefix(program, "./") {
			program = "./cmd/" + program
		}
		args = append(args, program)
	}
	build := exec.Command("go", args...)
	build.Dir, build.Stderr = sample.Root(), os.Stderr
	if err := build.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}
