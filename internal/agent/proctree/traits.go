//go:build unix

package proctree

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// traits are what can be seen of a process from outside, and tell what it does for the job.
type traits struct {
	// name is the one that ps shows, which a process can set.
	name      string
	arguments []string
	// variables are the names in the environment that it was started with.
	variables []string

	caught, ignored, blocked signals
	group, session           int

	// input is the pipe on its stdin, or zero. outputs are the pipes that it can write to, and printsTo
	// those among them that are its stdout and stderr.
	input             pipe
	outputs, printsTo []pipe
}

// pipe is the inode of one.
type pipe uint64

// signals is a set, with a bit for each.
type signals uint64

func (s signals) has(signal syscall.Signal) bool { return s&(1<<(signal-1)) != 0 }

var (
	shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh"}
	// wrappers catch SIGTERM only to pass it on, and do nothing for their command while it runs.
	wrappers = []string{"make", "gmake", "timeout", "uv", "uvx", "pixi", "tini", "dumb-init", "xargs"}
	// launchers serve their workers, but kill them soon after a signal, or after one of them has failed.
	launchers = []string{
		"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "accelerate-launch",
		"accelerate.commands.launch", "deepspeed", "deepspeed.launcher.launch", "horovodrun",
		"mpirun", "mpirun.openmpi", "mpirun.mpich", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orterun", "orted", "prterun", "prted",
	}
	// launcherVariables give a launcher away under any name, as nothing else sets them for a child.
	launcherVariables = []string{"TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}
	// rankVariables say less: a training script may set them too.
	rankVariables = []string{"RANK", "LOCAL_RANK"}
)

// program is the name of what a process runs. For Python that is the script or the module.
func (t traits) program() string {
	if len(t.arguments) == 0 {
		return ""
	}
	first := strings.TrimPrefix(filepath.Base(t.arguments[0]), "-")
	if !strings.HasPrefix(strings.ToLower(first), "python") {
		return first
	}
	for _, argument := range t.arguments[1:] {
		if !strings.HasPrefix(argument, "-") {
			return filepath.Base(argument)
		}
	}
	return first
}

func (t traits) isShell() bool   { return slices.Contains(shells, t.program()) }
func (t traits) isWrapper() bool { return slices.Contains(wrappers, t.program()) }

func (t traits) hasAny(variables []string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return slices.Contains(t.variables, name) })
}

// handlesTerm reports whether a process runs code of its own on SIGTERM.
func (t traits) handlesTerm() bool {
	// One that blocks it collects it in some thread. But shells block it, and others block everything, around a fork.
	collects := t.blocked.has(syscall.SIGTERM) && !t.blocked.has(syscall.SIGSEGV) && !t.isShell()
	return t.caught.has(syscall.SIGTERM) || collects
}

func (t traits) ignoresTerm() bool { return t.ignored.has(syscall.SIGTERM) }

// isLoaderWorker finds the workers of PyTorch's DataLoader, which catch SIGTERM only to report it and die.
// Before they had a name, they were known by the crashes that they catch: fewer than any crash reporter does.
func (t traits) isLoaderWorker() bool {
	catches := t.caught.has
	return t.name == "pt_data_worker" ||
		catches(syscall.SIGBUS) && catches(syscall.SIGSEGV) && catches(syscall.SIGFPE) && !catches(syscall.SIGILL) && !catches(syscall.SIGABRT)
}

// inBackground goes by a shell's habit of having what it starts with & ignore SIGINT and SIGQUIT.
// Many programs set their own SIGINT, and bash always ignores SIGQUIT.
func (t traits) inBackground() bool {
	if t.isShell() {
		return t.ignored.has(syscall.SIGINT)
	}
	return t.ignored.has(syscall.SIGQUIT)
}
