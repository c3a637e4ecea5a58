// Package try holds the commands with which a user writes a job and tries it, before anything bills.
package try

import (
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
)

// Commands returns the commands that the help lists under "Write and try a job".
func Commands(a *app.App) []*cobra.Command {
	return []*cobra.Command{
		demoCommand(a),
		initCommand(a),
		importCommand(a),
		validateCommand(a),
		rehearseCommand(a),
		schemaCommand(a),
	}
}
