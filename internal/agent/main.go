// Package agent runs on the VM. It claims its launch, runs each attempt that the controller orders,
// and reports. When it exits the VM powers off: that is the work of whatever started it.
package agent

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/logging"
	"mayfly.dev/mayfly/internal/cloud/monitoring"
)

// Variables that move the agent's directories.
const (
	// DiskVariable is the scratch disk, which holds the jobs' files and the agent's own.
	DiskVariable = "MAYFLY_AGENT_DISK"
	// RootVariable names a folder that holds them instead, for a VM that may not mount, and shares its machine with others.
	RootVariable = "MAYFLY_AGENT_LINKS"
)

// GcsfuseVariable replaces the command that mounts a bucket. Each of its lines is one argument.
const GcsfuseVariable = "MAYFLY_AGENT_GCSFUSE"

// NvidiaSMIVariable replaces nvidia-smi in the same way, for a VM whose GPUs are not real.
const NvidiaSMIVariable = "MAYFLY_AGENT_NVIDIA_SMI"

// KernelLogVariable names a file that replaces the kernel's log, where such a VM's GPUs report their errors.
const KernelLogVariable = "MAYFLY_AGENT_KERNEL_LOG"

// CountersVariable names a folder that replaces /proc for the whole VM's counters, where the VM shares its machine.
const CountersVariable = "MAYFLY_AGENT_COUNTERS"

// IdleLimitVariable replaces the hour after which a job that does nothing is stopped, so that this can be rehearsed.
const IdleLimitVariable = "MAYFLY_AGENT_IDLE_LIMIT"

// FaultVariable is how the boot script says that the VM is unfit, such as for a broken GPU.
const FaultVariable = "MAYFLY_AGENT_FAULT"

// Main runs the agent and returns its exit status.
func Main() int {
	log, work := logging.New(os.Stderr), serve
	if os.Getenv(keeperVariable) != "" {
		work = func(*slog.Logger) error { return keep() }
	}
	if err := work(log); err != nil {
		log.Error("agent failed", "error", err)
		return 1
	}
	return 0
}

func serve(log *slog.Logger) error {
	shutdown, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	disk, root, fault := cmp.Or(os.Getenv(DiskVariable), "/mnt/mayfly"), os.Getenv(RootVariable), os.Getenv(FaultVariable)
	if root == "" {
		if err := mountRoot(disk, usualRoot); err != nil {
			fault = cmp.Or(fault, err.Error())
		}
	}
	storageBytes := new(atomic.Int64)
	machine := thisMachine{
		access:     cloudapi.FromMetadata().Counting(storageBytes),
		site:       NewSite(cmp.Or(root, usualRoot), filepath.Base(disk)),
		sharesRoot: root != "",
		headStart:  &headStart{},
		gcsfuse:    strings.Split(cmp.Or(os.Getenv(GcsfuseVariable), "gcsfuse"), "\n"),
	}
	if standIn := os.Getenv(NvidiaSMIVariable); standIn != "" {
		machine.driver.standIn = strings.Split(standIn, "\n")
	}
	if err := proctree.Adopt(); err != nil {
		return err
	}
	idleLimit, _ := time.ParseDuration(os.Getenv(IdleLimitVariable)) // Without one the default holds.
	return Agent{
		Log: log, Metadata: metadataServer{}, Machine: machine, Now: time.Now, Shutdown: shutdown, Fault: fault,
		Gauges: newGauges(machine.driver, cmp.Or(os.Getenv(KernelLogVariable), "/dev/kmsg")), Metrics: monitoring.Writer{Access: machine.access},
		Counters: kernelCounters(cmp.Or(os.Getenv(CountersVariable), "/proc")), IdleLimit: idleLimit, StorageBytes: storageBytes,
	}.Run(context.Background())
}
