package look

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/cli/view"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func listCommand(a *app.App) *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List jobs, newest first",
		Example: "  mayfly list\n  mayfly list --limit 0 --json",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return list(cmd.Context(), a, limit) },
	}
	cmd.Flags().UintVar(&limit, "limit", 100, "show at most `N` jobs; 0 for all")
	return cmd
}

func list(ctx context.Context, a *app.App, limit uint) error {
	c, err := a.Connect(ctx)
	if err != nil {
		return err
	}
	tellPause := pauseNotice(ctx, a, c)
	page, err := client.FirstPage(c.Jobs(ctx), limit)
	if err != nil {
		return err
	}
	if len(page.Jobs)+len(page.Unreadable) == 0 && !a.JSON {
		a.Say("There are no jobs yet.")
	}
	err = view.PrintJobs(a, page.Jobs)
	tellPause()
	if page.More {
		a.Say("There are older jobs; raise --limit to see them.")
	}
	if err == nil && len(page.Unreadable) > 0 {
		err = fmt.Errorf("the list lacks %s: %w", show.Counted(len(page.Unreadable), "job"), page.Unreadable[0])
	}
	return err
}

// pauseNotice starts to read whether the deployment is paused, and returns the function that says so.
func pauseNotice(ctx context.Context, a *app.App, c *client.Client) (tell func()) {
	var controls protocol.Controls
	read := make(chan error, 1)
	go func() {
		var err error
		controls, err = c.Controls(ctx)
		read <- err
	}()
	return func() {
		if err := <-read; err != nil {
			a.Say("It could not be read whether the deployment is paused: %v", err)
		} else if controls.Paused {
			a.Say("The deployment is paused: no new job starts until an operator runs \"%s\".", a.Command("resume"))
		}
	}
}
