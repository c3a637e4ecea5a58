package sandbox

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

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/system"
)

// These run inside the container and need nothing of it but /bin/sh.
const (
	// initScript is the container's first process. It reaps orphans while its child waits for the
	// agent's end of stdin to close, so the container cannot outlive the agent.
	initScript = `trap '' TERM; (printf mayfly-init >/proc/self/comm; echo ready; read -r _); exit 0`
	// terminateScript signals everything else in a container that is out of reach, and waits until it is gone.
	terminateScript = `kill -TERM -1
while :; do
	alive=
	for file in /proc/[0-9]*/stat; do
		read -r stat <"$file" || continue
		case $stat in "1 "* | "$$ "* | *" (mayfly-init) "* | *") Z "*) ;; *) alive=yes ;; esac
	done
	[ "$alive" ] || exit 0
	sleep 0.1 || sleep 1
done`
)

const containerStartLimit = 5 * time.Minute

// Container describes a container, in which the job has the same paths as on the VM.
type Container struct {
	Image *Image
	Name  string
	// Volumes are mounted, each as SOURCE:TARGET.
	Volumes []string
	// SharedMemory is zero for half the machine's memory.
	SharedMemory spec.Size
	// WithGPUs passes Devices, a list with commas, into the container. An empty list means every GPU.
	WithGPUs bool
	Devices  string
}

// container is a Container that runs.
type container struct {
	engine engine
	name   string
	output *os.File
	client *os.Process
	stdin  io.Closer
	exited chan struct{}
	// tree is nil if the container's processes are out of reach, as on macOS or under another user's Docker.
	tree *proctree.Tree
}

// InContainer starts a container, in which all the commands run.
func InContainer(ctx context.Context, options Options, wanted Container) (Sandbox, error) {
	c := &container{engine: wanted.Image.engine, name: wanted.Name, output: options.Output}
	if err := c.start(ctx, options, wanted); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *container) start(ctx context.Context, options Options, wanted Container) error {
	var complaint bytes.Buffer
	cmd := exec.Command(string(c.engine), c.runArguments(options, wanted)...)
	cmd.Env = append(os.Environ(), environment(options.Secrets)...)
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	done, err := proctree.Start(cmd)
	if err != nil {
		return err
	}
	c.client, c.stdin, c.exited = cmd.Process, stdin, make(chan struct{})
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
		return ending.Unmet("the image %s cannot run /bin/sh, which Mayfly needs in it: %s", wanted.Image.name, reason)
	}
	return ending.Broken("the container did not start: %s", reason)
}

func (c *container) findProcesses(ctx context.Context) {
	// If this fails, they are out of reach.
	printed, _ := c.engine.call(ctx, "inspect", "--format", "{{.State.Pid}}", c.name)
	if first, err := strconv.Atoi(strings.TrimSpace(string(printed))); err == nil {
		c.tree, _ = proctree.InContainer(first, c.name, c.output)
	}
}

func (c *container) runArguments(options Options, wanted Container) []string {
	args := []string{
		"run", "--rm", "--interactive", "--name", c.name, "--network", "host", "--oom-score-adj", jobOOMScore,
		"--workdir", options.Dir,
		// The default, 64 MB, crashes PyTorch's data loaders. Memory is taken only as it is used.
		"--shm-size", strconv.FormatUint(cmp.Or(uint64(wanted.SharedMemory)<<30, sharedMemory()), 10),
	}
	for _, volume := range wanted.Volumes {
		args = append(args, "--volume", volume)
	}
	args = append(args, limitArguments()...)
	if c.engine == "podman" {
		// Its default, 2,048, is fewer than the threads of eight ranks with their data loaders.
		args = append(args, "--pids-limit", "0")
	}
	if wanted.WithGPUs {
		args = append(args, c.engine.gpuArguments(wanted.Devices)...)
	}
	for _, variable := range environment(options.Variables) {
		args = append(args, "--env", variable)
	}
	// Given by name alone, a value comes from the engine's environment and shows in no argument list.
	metadataVariables := []string{"GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"}
	for _, name := range append(slices.Sorted(maps.Keys(options.Secrets)), metadataVariables...) {
		args = append(args, "--env", name)
	}
	return append(args, "--entrypoint", "/bin/sh", wanted.Image.id, "-c", initScript, c.name)
}

func (e engine) gpuArguments(devices string) (args []string) {
	switch {
	case e == "podman":
		for device := range strings.SplitSeq(cmp.Or(devices, "all"), ",") {
			args = append(args, "--device", "nvidia.com/gpu="+device)
		}
		return args
	case devices == "":
		return []string{"--gpus", "all"}
	default:
		return []string{"--gpus", `"device=` + devices + `"`} // Docker reads the value as a line of CSV.
	}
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
	_ = c.stdin.Close() // Already closed if the engine has exited.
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
