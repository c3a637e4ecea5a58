package guest

import (
	"os"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/localcloud/guest/gpu"
)

// Newest returns the latest VM of a job's node that has a disk.
func (h Host) Newest(id string, rank int) (newest protocol.VMName, found bool) {
	disks, _ := os.ReadDir(h.disk("")) // There is no such directory before the first VM.
	for _, disk := range disks {
		if vm, ok := protocol.ParseVMName(disk.Name()); ok && vm.Key == protocol.KeyOf(id) && vm.Rank == rank && vm.Launch > newest.Launch {
			newest, found = vm, true
		}
	}
	return newest, found
}

// Steer changes what a VM's GPUs show from now on.
func (h Host) Steer(vm string, index int, words []string) error {
	return gpu.Steer(h.disk(vm), index, words)
}
