package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/proctree"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// sliceLimit bounds the cutting of a VM's GPUs, which takes some seconds for each.
const sliceLimit = 5 * time.Minute

// driver is the VM's GPUs. Unless standIn is set, it speaks to them through nvidia-smi.
type driver struct{ standIn []string }

// divide returns each slot's devices, as CUDA and the container engines name them. One that has them all gets none.
func (d driver) divide(ctx context.Context, gpus int, devices protocol.Devices) ([]string, error) {
	if devices.Profile != "" {
		return d.cut(ctx, devices)
	}
	slots := make([]string, max(devices.Slots, 1))
	for slot := 0; slot < devices.Slots && devices.Each < gpus; slot++ {
		// Numbers and not UUIDs, which some frameworks cannot parse.
		var indexes []string
		for i := range devices.Each {
			indexes = append(indexes, strconv.Itoa(slot*devices.Each+i))
		}
		slots[slot] = strings.Join(indexes, ",")
	}
	return slots, nil
}

func (d driver) cut(ctx context.Context, devices protocol.Devices) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, sliceLimit)
	defer cancel()
	// An earlier attempt on this VM may have cut them.
	found, err := d.slices(ctx, devices.Profile)
	if err == nil && len(found) == 0 {
		if err = d.createSlices(ctx, devices.Profile); err == nil {
			found, err = d.slices(ctx, devices.Profile)
		}
	}
	if err == nil && len(found) < devices.Slots {
		err = fmt.Errorf("nvidia-smi lists %d of the %d that are needed", len(found), devices.Slots)
	}
	if err != nil {
		return nil, broken("the GPUs could not be cut into %s slices: %v", devices.Profile, err)
	}
	return found[:devices.Slots], nil
}

func (d driver) createSlices(ctx context.Context, profile string) error {
	said, err := d.call(ctx, "-mig", "1")
	if err != nil {
		return err
	}
	if strings.Contains(said, "pending enable state") {
		return fmt.Errorf("MIG mode needs a reset of the GPU: %s", strings.Join(strings.Fields(said), " "))
	}
	profiles := strings.Join(slices.Repeat([]string{profile}, placement.Slices(profile)), ",")
	if _, err := d.call(ctx, "mig", "-cgi", profiles, "-C"); err != nil || d.standIn != nil {
		return err
	}
	// The list of devices for containers dates from the boot. If it is needed and stale, the container says so.
	_ = proctree.Run(exec.CommandContext(ctx, "systemctl", "restart", "nvidia-cdi-refresh"))
	return nil
}

var sliceLine = regexp.MustCompile(`(?m)^\s+MIG\s+(\S+)\s+Device\s+\d+: \(UUID: (MIG-[^)\s]+)\)`)

func (d driver) slices(ctx context.Context, profile string) (uuids []string, err error) {
	listing, err := d.call(ctx, "-L")
	for _, line := range sliceLine.FindAllStringSubmatch(listing, -1) {
		if line[1] == profile {
			uuids = append(uuids, line[2])
		}
	}
	return uuids, err
}

// call returns what nvidia-smi printed, even if it failed.
func (d driver) call(ctx context.Context, args ...string) (string, error) {
	command := d.standIn
	if command == nil {
		command = []string{"nvidia-smi"}
	}
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &said, &said, time.Second
	if err := proctree.RunApart(cmd); err != nil {
		asked, _, _ := strings.Cut(strings.Join(args, " "), "=")
		return said.String(), fmt.Errorf("nvidia-smi %s: %.500s", asked, cmp.Or(strings.Join(strings.Fields(said.String()), " "), err.Error()))
	}
	return said.String(), nil
}

// passesGPUs reports whether a container engine is to choose the job's devices. Those of a stand-in mean nothing to it.
func (w *workspace) passesGPUs() bool {
	_, err := os.Stat("/dev/nvidiactl")
	return err == nil && w.container != nil && w.GPUs > 0 && (w.devices == "" || w.driver.standIn == nil)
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
