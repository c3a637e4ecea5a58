// Package counters reads the whole VM's use of CPU and network, and meters its traffic.
package counters

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
)

// Reader says what the whole VM has done since its boot. Each method reports false if that cannot be read.
type Reader interface {
	CPU() (used time.Duration, known bool)
	// NetworkBytes counts both directions.
	NetworkBytes() (total int64, known bool)
}

// Proc is a Reader of the files of /proc, in the folder that it names.
type Proc string

// CPU leaves out idle time, waits for the disk, and what the hypervisor took.
func (dir Proc) CPU() (used time.Duration, known bool) {
	text, _ := os.ReadFile(filepath.Join(string(dir), "stat")) // Without it there are no fields.
	first, _, _ := strings.Cut(string(text), "\n")
	const user, nice, system = 1, 2, 3
	ticks, known := sumOf(strings.Fields(first), user, nice, system)
	return time.Duration(ticks) * proctree.Tick, known
}

// NetworkBytes leaves out loopback and Docker's interfaces, whose traffic stays on the VM or passes a card as well.
func (dir Proc) NetworkBytes() (total int64, known bool) {
	text, _ := os.ReadFile(filepath.Join(string(dir), "net", "dev")) // Without it there is no card.
	for line := range strings.Lines(string(text)) {
		name, counts, _ := strings.Cut(strings.TrimSpace(line), ":")
		if !strings.HasPrefix(name, "en") && !strings.HasPrefix(name, "eth") {
			continue
		}
		const received, sent = 0, 8
		bytes, ok := sumOf(strings.Fields(counts), received, sent)
		if !ok {
			return 0, false
		}
		total, known = total+bytes, true
	}
	return total, known
}

func sumOf(fields []string, places ...int) (sum int64, ok bool) {
	for _, place := range places {
		if place >= len(fields) {
			return 0, false
		}
		value, err := strconv.ParseInt(fields[place], 10, 64)
		if err != nil {
			return 0, false
		}
		sum += value
	}
	return sum, true
}
