// Package supervisor is a local VM's first process.
package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"mayfly.dev/mayfly/internal/agent/proctree"
)

// Run runs the agent, passes a byte on stdin to it as SIGTERM,
// and kills everything once stdin closes or the agent exits.
func Run(agent []string) error {
	if err := proctree.Adopt(); err != nil {
		return err
	}
	cmd := exec.Command(agent[0], agent[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	exited, err := proctree.Start(cmd)
	if err != nil {
		return err
	}
	cut := make(chan struct{})
	go func() {
		defer close(cut)
		for button := make([]byte, 1); ; {
			if _, err := os.Stdin.Read(button); err != nil {
				return
			}
			_ = cmd.Process.Signal(syscall.SIGTERM) // It may have just exited.
		}
	}()
	select {
	case <-exited:
	case <-cut:
	}
	if !proctree.Kill() {
		return errors.New("some of the guest's processes would not die")
	}
	return nil
}
