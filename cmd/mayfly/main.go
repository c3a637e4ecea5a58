// Command mayfly runs GPU jobs on Spot VMs that exist only while they work.
package main

import (
	"os"

	"mayfly.dev/mayfly/internal/laptop/cli"
)

func main() { os.Exit(cli.Main()) }
