package agent

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/cloud/monitoring"
	"mayfly.dev/mayfly/internal/cloud/snapshot"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/core/usage"
)

// The agent decides; what it decides about lies behind these interfaces, so that a simulation can supply it.

// Metadata is the VM's metadata server.
type Metadata interface {
	Get(ctx context.Context, path string) (string, error)
	// Subscribe passes on a value, and then each change of it, until it fails or ctx ends.
	Subscribe(ctx context.Context, path string, changed func(value string)) error
}

// Buckets opens a bucket by its name, without calling Storage.
type Buckets func(name string) transfer.Bucket

// Machine is the VM: its disk, its processes and its credentials.
type Machine interface {
	// Identity tells this boot, and this run of the agent, from any other.
	Identity() (bootID, nonce string)
	Connect(ctx context.Context) (Buckets, error)
	// Workspace gives an attempt clean directories.
	Workspace(brief Brief) (Workspace, error)
	// Stock fetches once what all the tasks of a lane need, and divides the GPUs among its slots.
	Stock(ctx context.Context, brief Brief) (Stock, error)
	// Leave says that an attempt of a job, a lane or a task is done with its directories, whose paths the next one needs.
	Leave(jobID string)
}

// Gauges is what the VM's GPUs say of themselves.
type Gauges interface {
	// Sample returns one that was begun no earlier than a moment, with the MIG slices if asked.
	Sample(ctx context.Context, notBefore time.Time, sliced bool) usage.Sample
	// Faults counts the Xid errors since the boot.
	Faults() map[usage.Fault]int
}

// Counters is what the whole VM has done since its boot. Each reports false if it cannot be read.
type Counters interface {
	CPU() (used time.Duration, known bool)
	// NetworkBytes counts both directions.
	NetworkBytes() (total int64, known bool)
}

// Metrics is Cloud Monitoring.
type Metrics interface {
	Write(ctx context.Context, jobID string, points []monitoring.Point) error
}

// Stock is a machine that is ready for tasks.
type Stock interface {
	// Workspace gives a task's attempt clean directories in a slot, which has one attempt at a time.
	Workspace(brief Brief) (Workspace, error)
}

// Brief is what a workspace is told of its attempt.
type Brief struct {
	// Assignment holds the attempt's own order.
	protocol.Assignment
	Instance  Instance
	Buckets   Buckets
	LogPrefix string
	Slot      int
	// Interrupted is closed when the VM may do no more work, and ShuttingDown when it has only seconds left.
	Interrupted, ShuttingDown <-chan struct{}

	// Warn tells the job's owner something.
	Warn func(message string)
	// Hide keeps the values of the job's secrets out of its warnings and messages.
	Hide func(secrets map[string]string)
	// Fetched counts bytes of the workdir and the inputs, from many goroutines.
	Fetched func(bytes int64)
	// PinImage durably tells the controller which image the job runs in.
	PinImage func(ctx context.Context, image protocol.Image) error
}

// Workspace is one attempt's part of the machine.
type Workspace interface {
	// Fetch gets the job's workdir, inputs, image and secrets, and makes its mounts.
	Fetch(ctx context.Context) error
	// RestoreTarget is where a snapshot goes.
	RestoreTarget(ctx context.Context) snapshot.Target
	// Settle puts the checkpoint and output directories where the job wants them, once all is fetched. It returns
	// the checkpoint that was restored, if any, by its path as the job sees it.
	Settle(restored snapshot.Restored) (resumeFrom string, err error)
	// Watch follows those directories. commits says that the job is known to commit its checkpoints.
	Watch(freeze func() (thaw func()), commits bool) snapshot.Source
	// Open makes the place where commands run, and starts to store what they print.
	Open(ctx context.Context, start Start) (Sandbox, error)
	// PrintedAt is when a command last printed anything, or zero.
	PrintedAt() time.Time
	// FinishLog stores the rest of what was printed and logged, once the job's processes are gone.
	FinishLog()
	// Publish stores the output directory under a prefix. If ctx has a deadline, the smallest files go first.
	Publish(ctx context.Context, mover transfer.Mover, prefix string) error
}

// Start is what an attempt learns while it prepares.
type Start struct {
	// Restored is the path of the checkpoint that was restored, if any.
	Restored string
	// Addresses are those of the job's nodes, by rank.
	Addresses []string
}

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
