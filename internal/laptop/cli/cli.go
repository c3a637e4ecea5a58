// Package cli holds the commands of mayfly. Results go to stdout; progress and advice go to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/agent"
)

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	local          bool
	json           bool
}

// Main runs a command line and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 1 && args[0] == agentCommand {
		return agent.Main()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second Ctrl-C ends the program at once.
	context.AfterFunc(ctx, stop)

	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	cmd, err := root.ExecuteContextC(ctx)
	_, explained := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return exitOK
	case !parsed:
		err = badInput("%v\nSee \"%s --help\".", err, cmd.CommandPath())
	case ctx.Err() != nil && !explained:
		err = exitError{exitInterrupted, "interrupted"}
	}
	if message := err.Error(); message != "" {
		a.say("mayfly: %s", message)
	}
	return statusOf(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mayfly",
		Short: "Run GPU jobs on Spot VMs that exist only while they work",
		Example: `  mayfly demo                               watch a job survive a preemption; needs no account
  mayfly run --local -- python train.py     run this folder's script on the local cloud
  mayfly run job.yaml                       run a job file with the profile in MAYFLY_PROFILE`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().BoolVar(&a.local, "local", false, "use the local cloud, starting it if needed")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Write and try a job", a.demoCommand(), a.initCommand(), a.importCommand(), a.validateCommand(), a.rehearseCommand(), a.schemaCommand(), a.localCommand())
	group("Run jobs", a.runCommand(), a.submitCommand(), a.ciCommand(), a.waitCommand(), a.cancelCommand(), a.retryCommand(), a.rmCommand())
	group("Look at jobs", a.statusCommand(), a.listCommand(), a.logsCommand(), a.downloadCommand(), a.checkpointsCommand(), a.tasksCommand(), a.queueCommand(), a.dashboardCommand())
	group("Follow the money", a.costCommand(), a.storageCommand(), a.resourcesCommand(), a.planCommand(), a.replayCommand())
	group("Operate a deployment", a.deployCommand(), a.connectCommand(), a.doctorCommand(), a.imageCommand(), a.bundleCommand(), a.destroyCommand(),
		a.pauseCommand(), a.resumeCommand(), a.reapCommand(), a.deadLettersCommand())
	root.AddCommand(a.versionCommand())
	a.addCompletion(root)
	explainCompletion(root)
	return root
}

// takes checks a command's arguments, and names the ones it wants.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("%s does not expect %q", cmd.Name(), args[len(names)])
		default:
			return nil
		}
	}
}
