//go:build tools

package tools

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/sample"
)

const (
	bootToken = "the-vms-token"
	// bootAgent stands in for the agent, and leaves what it was told.
	bootAgent = "#!/bin/bash\nprintf %s \"${MAYFLY_AGENT_FAULT-none}\" >\"$MAYFLY_BOOT_ROOT/fault\"\n"
)

// bootVM is a folder that the boot script takes for a machine. Its PATH holds only stand-ins and
// harmless programs, so a command that the test does not know of fails and touches nothing.
type bootVM struct {
	t          *testing.T
	root       string
	server     *httptest.Server
	assignment protocol.Assignment
	agent      string
	// refusals is how many more requests the metadata server and Storage each turn away.
	refusals struct{ metadata, storage atomic.Int32 }
	patience int
}

func newBootVM(t *testing.T, ssds, gpus int) *bootVM {
	vm := &bootVM{t: t, root: t.TempDir(), agent: bootAgent, assignment: protocol.Assignment{GPUs: gpus}}
	vm.server = httptest.NewServer(vm.google())
	t.Cleanup(vm.server.Close)

	vm.write("calls", "")
	for _, name := range []string{"mdadm", "mkfs.ext4", "mount", "systemctl", "udevadm", "mayfly-cuda-check"} {
		vm.standIn(name, "")
	}
	vm.standIn("blockdev", `[[ $2 == *persistent* ]] && echo $((851 << 30)) || echo $((375 << 30))`)
	vm.standIn("nvidia-smi", fmt.Sprintf(`for ((i = 0; i < %d; i++)); do echo "$i, 0"; done`, gpus))
	for _, name := range strings.Fields("bash cat chmod cp curl dd dirname ln mkdir mv sha256sum sleep timeout") {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		vm.link(path, "bin/"+name)
	}
	// What PATH finds may be a version manager's script, which needs the rest of PATH.
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	require.NoError(t, err)
	vm.link(string(python), "bin/python3")
	vm.link(filepath.Join(sample.Root(), "images", "boot"), "opt/mayfly/boot")

	vm.write("dev/disk/by-id/google-persistent-disk-0", "")
	for i := range ssds {
		vm.write(fmt.Sprintf("dev/disk/by-id/google-local-nvme-ssd-%d", i), "")
	}
	vm.addPCIDevice("gpu", "0x10de", "0x030200")
	vm.addPCIDevice("chipset", "0x8086", "0x068000")
	return vm
}

// google serves the metadata and the agent.
func (vm *bootVM) google() http.Handler {
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(bootAgent)))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /computeMetadata/v1/instance/{path...}", func(w http.ResponseWriter, r *http.Request) {
		assignment, err := json.Marshal(vm.assignment)
		assert.NoError(vm.t, err)
		value, known := map[string]string{
			"attributes/" + protocol.AssignmentKey: string(assignment),
			"attributes/mayfly-agent-url":          "gs://data/agents/" + sum,
			"attributes/mayfly-agent-sha256":       sum,
			"service-accounts/default/token":       `{"access_token": "` + bootToken + `"}`,
		}[r.PathValue("path")]
		if !known || r.Header.Get("Metadata-Flavor") != "Google" || vm.refusals.metadata.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, value)
	})
	mux.HandleFunc("GET /storage/v1/b/data/o/{object}", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(vm.t, "agents/"+sum, r.PathValue("object"))
		assert.Equal(vm.t, "alt=media", r.URL.RawQuery)
		if r.Header.Get("Authorization") != "Bearer "+bootToken || vm.refusals.storage.Add(-1) >= 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, "%s", vm.agent)
	})
	return mux
}

func (vm *bootVM) path(name string) string { return filepath.Join(vm.root, name) }

func (vm *bootVM) write(name, text string) {
	require.NoError(vm.t, os.MkdirAll(filepath.Dir(vm.path(name)), 0o755))
	require.NoError(vm.t, os.WriteFile(vm.path(name), []byte(text), 0o755))
}

func (vm *bootVM) link(target, name string) {
	require.NoError(vm.t, os.MkdirAll(filepath.Dir(vm.path(name)), 0o755))
	require.NoError(vm.t, os.Symlink(target, vm.path(name)))
}

// read returns a file, with the paths in it as they would be on a VM.
func (vm *bootVM) read(name string) string {
	data, err := os.ReadFile(vm.path(name))
	require.NoError(vm.t, err)
	return strings.ReplaceAll(string(data), vm.root, "")
}

// standIn replaces a program with a script that first records its arguments.
func (vm *bootVM) standIn(name, script string) {
	vm.write("bin/"+name, fmt.Sprintf("#!/bin/bash\necho \"%s $*\" >>\"$MAYFLY_BOOT_ROOT/calls\"\n%s\n", name, script))
}

func (vm *bootVM) addPCIDevice(name, vendor, class string) {
	vm.write("sys/bus/pci/devices/"+name+"/vendor", vendor+"\n")
	vm.write("sys/bus/pci/devices/"+name+"/class", class+"\n")
}

func (vm *bootVM) addNVSwitch() { vm.addPCIDevice("switch", "0x10de", "0x068000") }

func (vm *bootVM) run(stdin, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(vm.t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", append([]string{filepath.Join(sample.Root(), "images", script)}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Env = []string{
		"PATH=" + vm.path("bin"), "HOME=" + vm.root, "MAYFLY_BOOT_ROOT=" + vm.root, fmt.Sprint("MAYFLY_BOOT_PATIENCE=", vm.patience),
		"GCE_METADATA_HOST=" + vm.server.Listener.Addr().String(), "MAYFLY_API_ENDPOINT=" + vm.server.URL,
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// boot must reach the agent, and returns the fault that the agent was given.
func (vm *bootVM) boot() string {
	output, err := vm.run("", "boot/main.sh")
	require.NoError(vm.t, err, output)
	return vm.read("fault")
}

func TestBootMakesARAIDOfTheLocalSSDs(t *testing.T) {
	t.Parallel()
	for _, ssds := range []int{1, 16} {
		t.Run(fmt.Sprint(ssds), func(t *testing.T) {
			vm := newBootVM(t, ssds, 1)
			vm.assignment.Job.Disk = spec.Size(375 * ssds)
			vm.write("dev/disk/by-id/google-local-nvme-ssd-0-part1", "")

			assert.Equal(t, "none", vm.boot())
			assert.Regexp(t, fmt.Sprintf(`mdadm --create /dev/md0 --level=0 --raid-devices=%d --force --run( /dev/disk/by-id/google-local-nvme-ssd-\d+){%[1]d}
mkfs.ext4 .* /dev/md0
mount .* /dev/md0 /mnt/mayfly
(?s:.*)systemctl start docker
$`, ssds), vm.read("calls"))
		})
	}
}

func TestBootFallsBackOnTheBootDisk(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ssds int
		disk spec.Size
	}{"no local SSD": {0, 0}, "a job larger than the RAID": {2, 751}} {
		t.Run(name, func(t *testing.T) {
			vm := newBootVM(t, c.ssds, 0)
			vm.assignment.Job.Disk = c.disk

			assert.Equal(t, "none", vm.boot())
			assert.DirExists(t, vm.path("mnt/mayfly"))
			assert.NotRegexp(t, "mdadm|mkfs|mount|nvidia|cuda", vm.read("calls"))
			assert.Contains(t, vm.read("calls"), "systemctl start docker")
		})
	}
}

func TestBootRefusesAVMThatLacksTheSSDsWhichTheJobCountsOn(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 2, 0)
	vm.assignment.Job.Disk = 3000
	assert.Equal(t, "the job asks for 3000 GB of disk; the local SSDs hold 750, and the boot disk 851", vm.boot())
}

func TestBootSizesSharedMemoryAsTheJobAsks(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 0, 0)
	vm.assignment.Job.ShmSize = 200
	assert.Equal(t, "none", vm.boot())
	assert.Contains(t, vm.read("calls"), "mount -o remount,size=200G /dev/shm\n")
}

func TestBootKeepsPrepulledImagesWithoutCopyingThem(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 1, 0)
	const baked, live = "var/lib/mayfly/prepulled/", "mnt/mayfly/docker/"
	vm.write(baked+"image/overlay2/repositories.json", "tags")
	vm.write(baked+"overlay2/layer/link", "SHORT")
	vm.write(baked+"overlay2/layer/diff/bin/train", "content")
	vm.link("../layer/diff", baked+"overlay2/l/SHORT")

	assert.Equal(t, "none", vm.boot())
	assert.Equal(t, "tags", vm.read(live+"image/overlay2/repositories.json"))
	assert.Equal(t, "SHORT", vm.read(live+"overlay2/layer/link"))
	assert.Equal(t, "content", vm.read(live+"overlay2/l/SHORT/bin/train"))
	target, err := os.Readlink(vm.path(live + "overlay2/layer/diff"))
	require.NoError(t, err)
	assert.Equal(t, vm.path(baked+"overlay2/layer/diff"), target)
}

func TestBootStartsFabricManagerOnlyForEightGPUsOnASwitch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		gpus             int
		nvswitch, starts bool
	}{"8 H100": {8, true, true}, "4 H100": {4, true, false}, "8 L4": {8, false, false}} {
		t.Run(name, func(t *testing.T) {
			vm := newBootVM(t, 0, c.gpus)
			if c.nvswitch {
				vm.addNVSwitch()
			}
			assert.Equal(t, "none", vm.boot())
			assert.Equal(t, c.starts, strings.Contains(vm.read("calls"), "systemctl start nvidia-fabricmanager"))
		})
	}
}

func TestBootAcceptsAGPUWithoutErrorCorrection(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 0, 1)
	vm.standIn("nvidia-smi", `echo "0, [N/A]"; echo "WARNING: infoROM is corrupted" >&2`)
	assert.Equal(t, "none", vm.boot())
}

func TestBootTellsTheAgentWhatIsBroken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ program, script, fault string }{
		{"nvidia-smi", `printf 'first\nNo devices were found\n\n'; exit 6`, "nvidia-smi failed: No devices were found"},
		{"nvidia-smi", `printf '%s, 0\n' 0 1 2 3 4 5 6`, "the VM has 7 of its 8 GPUs"},
		{"nvidia-smi", `printf '%s, 0\n' 0 1 2 3 4 5 6; echo '7, 12'`, "GPU 7 has uncorrected memory errors"},
		{"systemctl", `[[ $2 != nvidia-fabricmanager ]]`, "Fabric Manager did not start"},
		{"mayfly-cuda-check", "echo cuInit returned 802 >&2; exit 1", "CUDA does not start: cuInit returned 802"},
		{"blockdev", "exit 1", "a local SSD does not answer"},
		{"mdadm", "echo device busy >&2; exit 1", "cannot make a RAID of the local SSDs: device busy"},
		{"mkfs.ext4", "exit 1", "cannot format the local SSDs"},
		{"mount", "exit 32", "cannot mount the local SSDs"},
		{"systemctl", `[[ $2 != docker ]]`, "Docker did not start"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			vm := newBootVM(t, 2, 8)
			vm.addNVSwitch()
			vm.standIn(c.program, c.script)
			assert.Equal(t, c.fault, vm.boot())
		})
	}
}

func TestBootOutlastsRefusals(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 0, 0)
	vm.patience = 30
	vm.refusals.metadata.Store(1)
	vm.refusals.storage.Store(1)
	assert.Equal(t, "none", vm.boot())
}

func TestBootFailsWithoutTheRightAgent(t *testing.T) {
	t.Parallel()
	for message, spoil := range map[string]func(*bootVM){
		"has the checksum":           func(vm *bootVM) { vm.agent += "# changed\n" },
		"cannot download":            func(vm *bootVM) { vm.refusals.storage.Store(1000) },
		"cannot read the assignment": func(vm *bootVM) { vm.refusals.metadata.Store(1000) },
	} {
		t.Run(message, func(t *testing.T) {
			vm := newBootVM(t, 1, 1)
			spoil(vm)

			output, err := vm.run("", "boot/main.sh")
			require.Error(t, err)
			assert.Contains(t, output, message)
			assert.NoFileExists(t, vm.path("fault"), "the agent ran")
		})
	}
}

func TestBootedDockerGivesTheTokenOnlyToGoogle(t *testing.T) {
	t.Parallel()
	vm := newBootVM(t, 0, 0)
	for _, registry := range []string{"us-central1-docker.pkg.dev", "https://gcr.io", "eu.gcr.io"} {
		output, err := vm.run(registry, "files/docker-credential-mayfly", "get")
		require.NoError(t, err, output)
		assert.JSONEq(t, `{"Username": "oauth2accesstoken", "Secret": "`+bootToken+`"}`, output)
	}
	for _, registry := range []string{"https://index.docker.io/v1/", "ghcr.io", "gcr.io.example.com", "example.com/eu.gcr.io"} {
		output, err := vm.run(registry, "files/docker-credential-mayfly", "get")
		require.Error(t, err, registry)
		assert.Equal(t, "credentials not found in native keychain\n", output)
	}
}

func TestBootUnitPowersOffAndLetsTheAgentFinish(t *testing.T) {
	t.Parallel()
	unit, err := os.ReadFile(filepath.Join(sample.Root(), "images", "files", "mayfly-agent.service"))
	require.NoError(t, err)
	for _, line := range []string{
		"SuccessAction=poweroff", "FailureAction=poweroff", "KillMode=mixed", "TimeoutStopSec=25", "OOMPolicy=continue",
		"LimitMEMLOCK=infinity", `After=.*\bdocker\.service.*`, `After=.*\bnetwork-online\.target.*`,
	} {
		assert.Regexp(t, "(?m)^"+line+"$", string(unit))
	}
}

func TestBootedDockerAsksGooglesMirrorBeforeDockerHub(t *testing.T) {
	t.Parallel()
	var daemon struct {
		Mirrors []string `json:"registry-mirrors"`
	}
	require.NoError(t, json.Unmarshal([]byte(readPackerFile(t, "files/daemon.json")), &daemon))
	assert.Equal(t, []string{"https://mirror.gcr.io"}, daemon.Mirrors)
}
