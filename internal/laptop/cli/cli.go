// Package cli holds the commands of mayfly. Results go to stdout; progress and advice go to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/agent"
	"mayfly.dev/mayfly/internal/laptop/shell"
)

// Invocation is all that a command line is given.
type Invocation struct {
	// Args follow the program's name.
	Args []string
	// Env holds the variables, each as NAME=value, and Dir is the working directory.
	Env []string
	Dir string
	// Program is the mayfly binary that the local cloud is started with. If it is empty, that is the running one.
	Program string
	// Stdin may be nil.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// app is what every command shares.
type app struct {
	env            shell.Env
	program        string
	stdin          io.Reader
	stdout, stderr io.Writer
	local          bool
	json           bool
	// outliveClosedPipes makes a write to a closed pipe fail, where it would end the program without a word.
	outliveClosedPipes func() (restore func())
}

// Main runs the process's own command line, and returns its exit status.
func Main() int {
	if len(os.Args) == 2 && os.Args[1] == agentCommand {
		return agent.Main()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second Ctrl-C ends the program at once.
	context.AfterFunc(ctx, stop)
	return run(ctx, Invocation{Args: os.Args[1:], Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, catchSIGPIPE)
}

// Run runs a command line and returns its exit status. Cancelling ctx acts as Ctrl-C does.
// It handles no signal, and many may run at once in one process. Terraform, Packer and Go, which only the
// operators' commands start, still get the process's variables.
func Run(ctx context.Context, in Invocation) int {
	return run(ctx, in, func() func() { return func() {} })
}

func (a *app) self() (string, error) {
	if a.program != "" {
		return a.program, nil
	}
	return os.Executable()
}

func run(ctx context.Context, in Invocation, outliveClosedPipes func() func()) int {
	a := &app{
		env: shell.Env{Vars: in.Env, Dir: in.Dir}, program: in.Program,
		stdin: in.Stdin, stdout: in.Stdout, stderr: in.Stderr, outliveClosedPipes: outliveClosedPipes,
	}
	if a.stdin == nil {
		a.stdin = strings.NewReader("")
	}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, in.Args...)) // Given nil, cobra would read the process's.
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
