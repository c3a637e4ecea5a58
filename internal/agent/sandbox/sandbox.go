// Package sandbox runs a job's commands, on the VM itself or in a container, and can freeze and end all that they start.
package sandbox

import (
	"context"
	"maps"
	"os"
	"slices"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Sandbox is where setup and run execute: the VM itself, or one container.
type Sandbox interface {
	// Start runs a command, and returns a channel that yields how it ended.
	Start(command spec.Command) (<-chan Exit, error)
	// Freeze stops every process, and returns once they stand still. They go on when every Freeze has been thawed.
	// It may be called at any time, also during and after Terminate and Close.
	Freeze() (thaw func())
	// Terminate sends SIGTERM to every process, first to those that may save, and waits until they are gone or ctx ends.
	// It calls beforeSignal before each wave of signals, while the job is frozen.
	Terminate(ctx context.Context, beforeSignal func())
	// Use is what its processes have used so far, if that can be read.
	Use() (use proctree.Use, known bool)
	// Intact reports whether the sandbox itself still stands.
	Intact() bool
	// Close kills whatever is left.
	Close()
}

// Exit is a command's exit code as a shell would give it, and the same in words.
type Exit struct {
	Code int
	How  string
}

// Options are what every kind of sandbox needs.
type Options struct {
	// Dir is the working directory.
	Dir string
	// Variables and Secrets make the job's environment. No value of Secrets appears in a command line.
	Variables, Secrets map[string]string
	// Output takes the commands' stdout and stderr.
	Output *os.File
}

// environment lists variables as NAME=value.
func environment(variables map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		list = append(list, name+"="+variables[name])
	}
	return list
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
