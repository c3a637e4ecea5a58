// Command standins is a local VM's supervisor and its nvidia-smi, which users get as hidden commands of mayfly.
// The tests start them a thousand times, and without Google's clients they start in a tenth of the time.
package main

import (
	"fmt"
	"os"

	"mayfly.dev/mayfly/internal/localcloud/guest/gpu"
	"mayfly.dev/mayfly/internal/localcloud/guest/supervisor"
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(part string, args []string) error {
	switch part {
	case "supervise":
		return supervisor.Run(args)
	case "nvidia-smi":
		return gpu.NvidiaSMI(args, os.Stdout)
	default:
		return fmt.Errorf("there is no stand-in for %s", part)
	}
}
