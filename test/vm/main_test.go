//go:build vm && linux

// Package vm runs jobs on a real kernel. Each VM of the local cloud is a Debian guest under QEMU, with the image's
// own unit and boot script, Docker, and the agent. `make test-vm` installs what it needs.
package vm

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"mayfly.dev/mayfly/test/harness"
)

// isolatedVariable tells the test's program that it has its own network.
const isolatedVariable = "VM_TEST_ISOLATED"

// TestMain has three parts to play: the first process downloads, its child runs the tests, and the local cloud
// starts one more for each VM.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == superviseArgument:
		err = supervise(os.Args[2], os.Args[3])
	case os.Getenv(isolatedVariable) == "":
		if err = installDebian(); err == nil {
			err = runIsolated()
		}
	default:
		if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
			log.Fatalf("start loopback: %v: %s", err, output)
		}
		harness.Limit, harness.Poll = 20*time.Minute, 200*time.Millisecond // Emulation is slow, and more so beside other work.
		harness.StayOffline()
		os.Exit(harness.Main(m, "mayfly", "mayfly-agent"))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// runIsolated runs this program again in a network namespace that has only loopback.
func runIsolated() error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	err := cmd.Run()
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("the VM tests need root, to make a network namespace: %w", err)
	}
	return err
}
