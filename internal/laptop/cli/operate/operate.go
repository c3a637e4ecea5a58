// Package operate holds the commands that make, check, steer and remove a deployment.
package operate

import (
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
)

// Commands returns the commands that the help lists under "Operate a deployment".
func Commands(a *app.App) []*cobra.Command {
	return []*cobra.Command{
		deployCommand(a),
		connectCommand(a),
		doctorCommand(a),
		verifyCommand(a),
		imageCommand(a),
		bundleCommand(a),
		destroyCommand(a),
		pauseCommand(a),
		resumeCommand(a),
		reapCommand(a),
		deadLettersCommand(a),
	}
}
