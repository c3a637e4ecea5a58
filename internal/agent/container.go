package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

// These run inside the container and need nothing of it but /bin/sh.
const (
	// keeperScript is the container's first process. It reaps orphans while its child waits for the
	// agent's end of stdin to close, so the container cannot outlive the agent.
	keeperScript = `trap '' TERM; (printf mayfly-keeper >/proc/self/comm; echo ready; read -r _); exit 0`
	// terminateScript signals everything else in a container that is out of reach, and waits until it is gone.
	terminateScript = `kill -TERM -1
while :; do
	alive=
	for file in /proc/[0-9]*/stat; do
		read -r stat <"$file" || continue
		case $stat in "1 "* | "$$ "* | *" (mayfly-keeper) "* | *") Z "*) ;; *) alive=yes ;; esac
	done
	[ "$alive" ] || exit 0
	sleep 0.1 || sleep 1
done`
)

const containerStartLimit = 5 * time.Minute

// container runs setup and run in one container, with the same paths as on the VM.
type container struct {
	engine engine
	image  string

	name     string
	output   *os.File
	client   *os.Process
	lifeline io.Closer
	exited   chan struct{}
	// tree is nil if the container's processes are out of reach, as on macOS or under another user's Docker.
	tree *proctree.Tree
}

func (c *container) open(ctx context.Context, w *workspace, variables map[string]string) error {
	c.name, c.output = fmt.Sprintf("mayfly-%s-%d-%d", w.Instance.ID, w.Task.Index, w.Attempt), w.output.pipe
	var complaint bytes.Buffer
	cmd := exec.Command(string(c.engine), c.runArguments(w, variables)...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), assignments(w.secrets)...), &complaint, time.Second
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	done, err := proctree.Start(cmd)
	if err != nil {
		return err
	}
	c.client, c.lifeline, c.exited = cmd.Process, stdin, make(chan struct{})
	go func() {
		<-done
		close(c.exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, containerStartLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // It may have exited.
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err == nil {
		c.findProcesses(ctx)
		return nil
	}
	c.Close()
	reason := strings.Join(strings.Fields(complaint.String()), " ")
	if strings.Contains(reason, "/bin/sh") {
		return unmet("the image %s cannot run /bin/sh, which Mayfly needs in it: %s", w.Job.Image, reason)
	}
	return broken("the container did not start: %s", reason)
}

func (c *container) findProcesses(ctx context.Context) {
	printed, _ := c.engine.call(ctx, "inspect", "--format", "{{.State.Pid}}", c.name) // Without it they are out of reach.
	if first, err := strconv.Atoi(strings.TrimSpace(string(printed))); err == nil {
		c.tree, _ = proctree.InContainer(first, c.name, c.output)
	}
}

func (c *container) runArguments(w *workspace, variables map[string]string) []string {
	args := []string{
		"run", "--rm", "--interactive", "--name", c.name, "--network", "host", "--oom-score-adj", jobOOMScore,
		"--workdir", w.dirs.seen(workDir),
		// The default, 64 MB, crashes PyTorch's data loaders. Memory is taken only as it is used.
		"--shm-size", strconv.FormatUint(cmp.Or(uint64(w.Job.ShmSize)<<30, sharedMemory()), 10),
	}
	for _, volume := range w.dirs.volumes() {
		args = append(args, "--volume", volume)
	}
	args = append(args, limitArguments()...)
	if c.engine == "podman" {
		// Its default, 2,048, is fewer than the threads of eight ranks with their data loaders.
		args = append(args, "--pids-limit", "0")
	}
	if w.passesGPUs() {
		args = append(args, c.engine.gpuArguments(w.devices)...)
	}
	for _, variable := range assignments(variables) {
		args = append(args, "--env", variable)
	}
	// Given by name alone, a value comes from the engine's environment and shows in no argument list.
	for _, name := range append(slices.Sorted(maps.Keys(w.secrets)), "GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT") {
		args = append(args, "--env", name)
	}
	return append(args, "--entrypoint", "/bin/sh", c.image, "-c", keeperScript, c.name)
}

// limitArguments pass on the VM's own limits. NCCL needs more locked memory than the engines allow,
// and podman's defaults are refused on a host whose limits are lower.
func limitArguments() []string {
	// No more processes than this can exist, and podman lowers its own limit to match.
	mostProcesses := uint64(math.MaxUint64)
	if text, err := os.ReadFile("/proc/sys/kernel/pid_max"); err == nil {
		_, _ = fmt.Sscan(string(text), &mostProcesses) // If it cannot be read, there is no cap.
	}
	var args []string
	for _, limit := range []struct {
		name string
		most uint64
	}{{"memlock", math.MaxUint64}, {"nofile", math.MaxUint64}, {"nproc", mostProcesses}} {
		if own, err := system.HardLimit(limit.name); err == nil {
			// Unlimited comes out as -1, as the engines write it.
			args = append(args, "--ulimit", fmt.Sprintf("%s=%d:%[2]d", limit.name, int64(min(own, limit.most))))
		}
	}
	return args
}

// sharedMemory is half the machine's memory, as /dev/shm is outside a container.
func sharedMemory() uint64 {
	var kilobytes uint64
	info, _ := os.ReadFile("/proc/meminfo") // Only Linux has it.
	if _, err := fmt.Sscanf(string(info), "MemTotal: %d kB", &kilobytes); err != nil {
		return 2 << 30
	}
	return kilobytes << 10 / 2
}

func (c *container) Start(command spec.Command) (<-chan Exit, error) {
	cmd := exec.Command(string(c.engine), append([]string{"exec", c.name}, commandLine(command)...)...)
	cmd.Stdout, cmd.Stderr = c.output, c.output
	return start(cmd)
}

func (c *container) Freeze() (thaw func()) {
	if c.tree == nil {
		return func() {}
	}
	return c.tree.Freeze()
}

func (c *container) Terminate(ctx context.Context, beforeSignal func()) {
	if c.tree != nil {
		c.tree.Terminate(ctx, beforeSignal)
		return
	}
	beforeSignal()
	_, _ = c.engine.call(ctx, "exec", c.name, "/bin/sh", "-c", terminateScript) // Whatever survives, Close kills.
}

func (c *container) Use() (use proctree.Use, known bool) {
	if c.tree == nil {
		return proctree.Use{}, false
	}
	return c.tree.Use()
}

func (c *container) Intact() bool { return !isClosed(c.exited) }

func (c *container) Close() {
	_ = c.lifeline.Close() // Already closed if the engine has exited.
	select {
	case <-c.exited:
	case <-time.After(10 * time.Second):
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_, _ = c.engine.call(ctx, "rm", "--force", c.name) // If this fails too, deleting the VM ends it.
		_ = c.client.Kill()                                // It may have exited.
		<-c.exited
	}
}
