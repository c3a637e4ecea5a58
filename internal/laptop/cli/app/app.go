// Package app is what every command of the CLI shares: its streams, the chosen cloud and the exit statuses.
package app

import (
	"context"
	"fmt"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/profile"
	"mayfly.dev/mayfly/internal/laptop/shell"
)

// App is what every command is given.
type App struct {
	Console
	Env shell.Env
	// Local is the flag --local.
	Local bool
	// Program is the mayfly binary. If it is empty, that is the running program.
	Program string
	// OutliveClosedPipes makes a write to a closed pipe fail, where it would end the program without a word.
	OutliveClosedPipes func() (restore func())
}

// Target is the cloud that the flags and the variables choose.
func (a *App) Target() profile.Target {
	return profile.Target{Env: a.Env, Local: a.Local, Program: a.Program, Report: a.Console}
}

// Connect reaches the chosen deployment, starting the local cloud if that is the choice.
func (a *App) Connect(ctx context.Context) (*client.Client, error) {
	return a.Target().Connect(ctx, profile.Submitter)
}

// ConnectAsOperator differs from Connect only on the local cloud.
func (a *App) ConnectAsOperator(ctx context.Context) (*client.Client, error) {
	return a.Target().Connect(ctx, profile.Operator)
}

// ConnectFor is Connect for a command about some jobs. It checks their IDs, which become part of objects' names.
func (a *App) ConnectFor(ctx context.Context, ids ...string) (*client.Client, error) {
	for _, id := range ids {
		if !spec.ValidReference(id) {
			return nil, badinput.Errorf("%q cannot be a job's ID; \"%s\" shows the jobs", id, a.Command("list"))
		}
	}
	return a.Connect(ctx)
}

// Command spells a command for the user to type, so that it reaches the same cloud as this one.
func (a *App) Command(format string, args ...any) string {
	line := "mayfly " + fmt.Sprintf(format, args...)
	if a.Local {
		line += " --local"
	}
	return line
}
