package gpu

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// These have the form that NVIDIA's MIG user guide shows, with UUIDs that are made up. None is from a real GPU.
const (
	wholeGPU = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-00000000-0000-4000-8000-000000000000)\n"
	cutGPU   = wholeGPU +
		"  MIG 3g.40gb     Device  0: (UUID: MIG-11111111-1111-5111-8111-111111111111)\n" +
		"  MIG 3g.40gb     Device  1: (UUID: MIG-22222222-2222-5222-8222-222222222222)\n"
	enabled = "Enabled MIG Mode for GPU 00000000:04:00.0\nAll done.\n"
	pending = "Warning: MIG mode is in pending enable state for GPU 00000000:04:00.0:Not Supported\n" +
		"Reboot the system or try nvidia-smi --gpu-reset to make MIG mode effective on GPU 00000000:04:00.0\nAll done.\n"
)

// scriptedDriver answers -mig with some words, and lists what it is told to once it has been asked to cut.
func scriptedDriver(t *testing.T, onEnable, afterCut string) (d Driver, calls func() string) {
	trace := filepath.Join(t.TempDir(), "calls")
	const script = `trace=$0 enable=$1 before=$2 after=$3; shift 3; echo "$*" >> "$trace"
case $1 in
-mig) printf %s "$enable" ;;
mig) [ "$after" ] || { echo 'Failed to create GPU instances: Insufficient Resources'; exit 6; } ;;
-L) if grep -q cgi "$trace"; then printf %s "$after"; else printf %s "$before"; fi ;;
esac`
	return Driver{StandIn: []string{"sh", "-c", script, trace, onEnable, wholeGPU, afterCut}}, func() string {
		data, _ := os.ReadFile(trace)
		return string(data)
	}
}

func TestAGPUIsCutOnce(t *testing.T) {
	d, calls := scriptedDriver(t, enabled, cutGPU)
	for range 2 {
		slots, err := d.Divide(t.Context(), 1, protocol.Devices{Slots: 2, Each: 1, Profile: "3g.40gb"})
		require.NoError(t, err)
		assert.Equal(t, []string{"MIG-11111111-1111-5111-8111-111111111111", "MIG-22222222-2222-5222-8222-222222222222"}, slots)
	}
	assert.Equal(t, "-L\n-mig 1\nmig -cgi 3g.40gb,3g.40gb -C\n-L\n-L\n", calls())
}

func TestAGPUThatIsNotCutBlamesTheVM(t *testing.T) {
	for cause, said := range map[string][2]string{
		"needs a reset":          {pending, cutGPU},
		"Insufficient Resources": {enabled, ""},
		"lists 0 of the 2":       {enabled, wholeGPU},
	} {
		d, _ := scriptedDriver(t, said[0], said[1])
		_, err := d.Divide(t.Context(), 1, protocol.Devices{Slots: 2, Each: 1, Profile: "3g.40gb"})
		require.ErrorContains(t, err, cause)
		assert.Equal(t, protocol.EndBroken, ending.Of(err).Kind)
	}
}

func TestEachSlotHasItsOwnWholeGPUs(t *testing.T) {
	d, calls := scriptedDriver(t, "", "")
	for devices, want := range map[protocol.Devices][]string{
		{}:                  {""},
		{Slots: 1, Each: 8}: {""},
		{Slots: 1, Each: 1}: {"0"},
		{Slots: 3, Each: 2}: {"0,1", "2,3", "4,5"},
	} {
		slots, err := d.Divide(t.Context(), 8, devices)
		require.NoError(t, err)
		assert.Equal(t, want, slots)
	}
	assert.Empty(t, calls())
}
