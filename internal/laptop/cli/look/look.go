// Package look holds the commands that show jobs and fetch what they made. None of them changes a job.
package look

import (
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/cli/app"
)

// Commands returns the commands that the help lists under "Look at jobs".
func Commands(a *app.App) []*cobra.Command {
	return []*cobra.Command{
		statusCommand(a),
		listCommand(a),
		logsCommand(a),
		downloadCommand(a),
		checkpointsCommand(a),
		tasksCommand(a),
		queueCommand(a),
		dashboardCommand(a),
	}
}
