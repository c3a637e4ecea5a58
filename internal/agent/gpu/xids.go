package gpu

import (
	"errors"
	"regexp"
	"strconv"
	"syscall"

	"mayfly.dev/mayfly/internal/system"
)

// kernelLog counts the Xid errors since the boot. NVIDIA's driver logs them there, and nvidia-smi does not show them.
type kernelLog struct {
	path   string
	fd     system.Descriptor
	counts map[loggedXid]int
}

type loggedXid struct {
	address string
	code    int
}

// Under MIG, the slice follows the address.
var xidLine = regexp.MustCompile(`NVRM: Xid \(([^)]*)\): (\d{1,4})\b`)

// xids reads what is new. Without a log that can be read there are none.
func (k *kernelLog) xids() map[loggedXid]int {
	if k.counts == nil {
		// Not an os.File, which would wait for the next record.
		fd, err := syscall.Open(k.path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if err != nil {
			return nil
		}
		k.fd, k.counts = fd, map[loggedXid]int{}
	}
	// /dev/kmsg gives one record to a read, and refuses a buffer that cannot hold it.
	record := make([]byte, 8<<10)
	for {
		n, err := syscall.Read(k.fd, record)
		if errors.Is(err, syscall.EPIPE) {
			continue // Some were overwritten before they were read.
		}
		if n <= 0 {
			return k.counts
		}
		for _, line := range xidLine.FindAllStringSubmatch(string(record[:n]), -1) {
			code, _ := strconv.Atoi(line[2]) // The pattern admits short numbers only.
			k.counts[loggedXid{busAddress(line[1]), code}]++
		}
	}
}
