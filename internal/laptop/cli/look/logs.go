package look

import (
	"context"
	"errors"
	"syscall"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/follow"
)

func logsCommand(a *app.App) *cobra.Command {
	var o follow.Selection
	var keepPrinting bool
	var node, tail int
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Print the output of every attempt of a job",
		Long: `Print a job's stdout and stderr, byte for byte. With --json, print one object a line, with attempt and text.
Each node of a group, and each task of an array, has a heading on stderr. With -f, a task is printed once it is over.`,
		Example: "  mayfly logs -f train-1\n  mayfly logs train-1 --attempt 2 --tail 50\n  mayfly logs train-1 --node 3\n  mayfly logs -f sweep-1.17",
		Args:    flags.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("attempt") && o.Attempt < 1 {
				return badinput.Errorf("--attempt counts from 1")
			}
			if tail < 0 || node < 0 {
				return badinput.Errorf("--tail and --node cannot be negative")
			}
			if cmd.Flags().Changed("tail") {
				o.Tail = &tail
			}
			if cmd.Flags().Changed("node") {
				o.Node = &node
			}
			return logs(cmd.Context(), a, args[0], o, keepPrinting)
		},
	}
	cmd.Flags().BoolVarP(&keepPrinting, "follow", "f", false, "keep printing until the job is over")
	cmd.Flags().IntVar(&o.Attempt, "attempt", 0, "only attempt `N`")
	cmd.Flags().IntVar(&tail, "tail", 0, "only the last `N` lines, of each node or task")
	cmd.Flags().IntVar(&node, "node", 0, "only the node with rank `N`")
	return cmd
}

func logs(ctx context.Context, a *app.App, id string, o follow.Selection, keepPrinting bool) error {
	c, err := a.ConnectFor(ctx, id)
	if err != nil {
		return err
	}
	if array, lane := protocol.CutLane(id); lane != "" {
		a.Say("A lane has no output of its own. For that of the tasks: mayfly logs %s", array)
	}
	output := follow.Output{Client: c, Selection: o, To: a.Stdout, AsJSON: a.JSON, Report: a, AttemptHeadings: true}
	if !keepPrinting {
		return output.Print(ctx, id)
	}
	defer a.OutliveClosedPipes()()
	last, err := output.Follow(ctx, id)
	if ctx.Err() != nil {
		return a.Detached(id)
	}
	if errors.Is(err, syscall.EPIPE) {
		return a.PipeClosed(last)
	}
	return err
}
