package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

// jobOOMScore makes the kernel kill the job before the agent, which must live to report it.
const jobOOMScore = "500"

// These scripts are constants. The user's text reaches them only as arguments.
const (
	// runArgv finds the program by the job's own PATH.
	runArgv = `exec "$@"`
	// runScript falls back on sh for images without bash.
	runScript = `mayfly_script=$1; shift
for shell in bash /bin/bash; do command -v $shell >/dev/null && exec $shell -eo pipefail -c -- "$mayfly_script" $shell "$@"; done
exec /bin/sh -ec -- "$mayfly_script" /bin/sh "$@"`
)

func commandLine(command spec.Command) []string {
	if len(command.Argv) > 0 {
		return append([]string{"/bin/sh", "-c", runArgv, "mayfly"}, command.Argv...)
	}
	return append([]string{"/bin/sh", "-c", runScript, "mayfly", command.Script}, command.Parameters...)
}

// start runs a process, and returns a channel that yields how it ended.
func start(cmd *exec.Cmd) (<-chan Exit, error) {
	waited, err := proctree.Start(cmd)
	if err != nil {
		return nil, err
	}
	exited := make(chan Exit, 1)
	go func() { exited <- exitOf(<-waited) }()
	return exited, nil
}

func exitOf(err error) Exit {
	if err == nil {
		return Exit{How: "exited 0"}
	}
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return Exit{Code: 1, How: "failed: " + err.Error()}
	}
	const signalled = 128
	exit := Exit{Code: failure.ExitCode(), How: fmt.Sprintf("exited %d", failure.ExitCode())}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		signal := status.Signal()
		exit = Exit{Code: signalled + int(signal), How: fmt.Sprintf("died of signal %d (%v)", signal, signal)}
	}
	if exit.Code == signalled+int(syscall.SIGKILL) {
		exit.How += ", which often means that memory ran out"
	}
	return exit
}

// host runs the job on the VM's own image.
type host struct {
	*proctree.Tree
	dir    string
	env    []string
	output *os.File
}

// OnHost runs commands as the agent's own children. Only one such sandbox may be open at a time.
func OnHost(options Options) Sandbox { return newHost(options) }

func newHost(o Options) *host {
	// The agent's own settings are not the job's.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MAYFLY_") })
	env = slices.Concat(env, []string{"PWD=" + o.Dir}, environment(o.Variables), environment(o.Secrets))
	return &host{Tree: proctree.Below(os.Getpid(), o.Output), dir: o.Dir, env: env, output: o.Output}
}

func (h *host) Start(command spec.Command) (<-chan Exit, error) { return h.run(commandLine(command)) }

func (h *host) run(argv []string) (<-chan Exit, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = h.dir, h.env, h.output, h.output
	// A session of its own, so that a script's "kill 0" does not reach the agent.
	system.OwnSession(cmd)
	exited, err := start(cmd)
	if err == nil {
		// Only Linux has this file.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte(jobOOMScore), 0)
	}
	return exited, err
}

func (*host) Intact() bool { return true }
func (h *host) Close()     { h.Kill() }
