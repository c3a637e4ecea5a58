package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// MachineVariable tells the stand-in for nvidia-smi the VM's machine type.
const MachineVariable = "MAYFLY_LOCAL_MACHINE"

// IdleVariable has the VM's GPUs start idle.
const IdleVariable = "MAYFLY_LOCAL_IDLE"

// Files on a VM's disk.
const (
	steeringFile  = "gpu-steering"
	kernelLogFile = "kernel.log"
)

// EveryGPU steers all of a VM's.
const EveryGPU = -1

// simulated is what one imaginary GPU does. Unsteered, it works well enough to earn no advice.
type simulated struct {
	// percent and memoryGB are negative until they are steered.
	percent, memoryGB float64
	missing, lost     bool
}

var unsteered = simulated{percent: -1, memoryGB: -1}

// steer applies one word. An Xid changes no reading.
func (s *simulated) steer(word string) (xid int, err error) {
	name, text, _ := strings.Cut(word, "=")
	value, valueErr := strconv.ParseUint(text, 10, 10)
	switch {
	case word == "busy":
		*s = unsteered
	case word == "idle":
		s.percent, s.missing, s.lost = 0, false, false
	case word == "missing":
		s.missing, s.lost = true, false
	case word == "lost":
		s.lost, xid = true, 79
	case name == "busy" && valueErr == nil && value <= 100:
		s.percent, s.missing, s.lost = float64(value), false, false
	case name == "memory" && valueErr == nil:
		s.memoryGB = float64(value)
	case name == "xid" && valueErr == nil && value > 0:
		xid = int(value)
	default:
		err = fmt.Errorf("%q is not one of busy, idle, missing, lost, busy=PERCENT, memory=GB and xid=CODE", word)
	}
	return xid, err
}

// CheckSteering refuses a word that Steer does not know.
func CheckSteering(words []string) (err error) {
	for _, word := range words {
		_, wrong := new(simulated).steer(word)
		err = errors.Join(err, wrong)
	}
	return err
}

func busAddress(gpu int) string { return fmt.Sprintf("0000:%02x:00", 0x8a+gpu) }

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
func (h Host) Steer(vm string, gpu int, words []string) error {
	var lines, logged string
	for _, word := range words {
		xid, err := new(simulated).steer(word)
		if err != nil {
			return err
		}
		if lines += fmt.Sprintln(gpu, word); xid > 0 {
			logged += fmt.Sprintf("4,0,0,-;NVRM: Xid (PCI:%s): %d, simulated\n", busAddress(max(gpu, 0)), xid)
		}
	}
	return errors.Join(appendTo(filepath.Join(h.disk(vm), steeringFile), lines), appendTo(filepath.Join(h.disk(vm), kernelLogFile), logged))
}

func appendTo(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func steered(disk string, gpu int) simulated {
	s := unsteered
	if os.Getenv(IdleVariable) != "" {
		s.percent = 0
	}
	text, _ := os.ReadFile(filepath.Join(disk, steeringFile)) // There is none until a GPU is steered.
	for line := range strings.Lines(string(text)) {
		var target int
		var word string
		if _, err := fmt.Sscan(line, &target, &word); err == nil && (target == gpu || target == EveryGPU) {
			_, _ = s.steer(word) // Steer wrote none that is wrong.
		}
	}
	return s
}
