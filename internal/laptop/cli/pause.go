package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// operatorLimit is how long an operator waits to hear that a command is saved. It allows for a function's cold start.
const operatorLimit = 20 * time.Second

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause",
		Short: "Start no new jobs until resume",
		Long: `Start no new jobs. They are still accepted, and wait. A job that has had a VM
goes on to its end, through any preemptions. For operators.`,
		Example: "  mayfly pause && mayfly cancel --all",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.switchTo(cmd.Context(), protocol.ActionPause,
				"The deployment is paused: new jobs wait, and those that have started go on. \""+a.command("resume")+"\" ends the pause.")
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "End a pause, and start the jobs that wait",
		Example: "  mayfly resume",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.switchTo(cmd.Context(), protocol.ActionResume, "The deployment is not paused, and any jobs that waited are starting.")
		},
	}
}

func (a *app) switchTo(ctx context.Context, action protocol.Action, done string) error {
	c, err := a.connectAsOperator(ctx)
	if err != nil {
		return err
	}
	if err := a.operate(ctx, c, action); err != nil {
		return err
	}
	a.say("%s", done)
	if a.json {
		return a.printJSON(struct {
			Paused bool `json:"paused"`
		}{action == protocol.ActionPause})
	}
	return nil
}

// operate fails unless the command is saved: a script that stops spend must not take silence for success.
func (a *app) operate(ctx context.Context, c *client.Client, action protocol.Action) error {
	saved, err := c.Operate(ctx, action, operatorLimit)
	if err == nil && !saved {
		return exitError{exitCloud, "the " + string(action) + " is published, but the submit function has not confirmed it. " +
			"It takes effect once the function answers, unless a later command overrules it; see \"" + a.command("doctor") + "\""}
	}
	return err
}

// pauseNotice starts to read whether the deployment is paused, and returns the function that says so.
func (a *app) pauseNotice(ctx context.Context, c *client.Client) (tell func()) {
	var controls protocol.Controls
	read := make(chan error, 1)
	go func() {
		var err error
		controls, err = c.Controls(ctx)
		read <- err
	}()
	return func() {
		if err := <-read; err != nil {
			a.say("It could not be read whether the deployment is paused: %v", err)
		} else if controls.Paused {
			a.say("The deployment is paused: no new job starts until an operator runs \"%s\".", a.command("resume"))
		}
	}
}
