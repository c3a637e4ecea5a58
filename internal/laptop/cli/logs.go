package cli

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
)

// logsOptions choose what of a job's output is printed. Their zero value means all.
type logsOptions struct {
	follow     bool
	attempt    int
	node, tail *int
}

func (a *app) logsCommand() *cobra.Command {
	var o logsOptions
	var node, tail int
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Print the output of every attempt of a job",
		Long: `Print a job's stdout and stderr, byte for byte. With --json, print one object a line, with attempt and text.
Each node of a group, and each task of an array, has a heading on stderr. With -f, a task is printed once it is over.`,
		Example: "  mayfly logs -f train-1\n  mayfly logs train-1 --attempt 2 --tail 50\n  mayfly logs train-1 --node 3\n  mayfly logs -f sweep-1.17",
		Args:    takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("attempt") && o.attempt < 1 {
				return badInput("--attempt counts from 1")
			}
			if tail < 0 || node < 0 {
				return badInput("--tail and --node cannot be negative")
			}
			if cmd.Flags().Changed("tail") {
				o.tail = &tail
			}
			if cmd.Flags().Changed("node") {
				o.node = &node
			}
			return a.logs(cmd.Context(), args[0], o)
		},
	}
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "keep printing until the job is over")
	cmd.Flags().IntVar(&o.attempt, "attempt", 0, "only attempt `N`")
	cmd.Flags().IntVar(&tail, "tail", 0, "only the last `N` lines, of each node or task")
	cmd.Flags().IntVar(&node, "node", 0, "only the node with rank `N`")
	return cmd
}

func (a *app) logs(ctx context.Context, id string, o logsOptions) error {
	c, err := a.connectFor(ctx, id)
	if err != nil {
		return err
	}
	if array, lane := protocol.CutLane(id); lane != "" {
		a.say("A lane has no output of its own. For that of the tasks: mayfly logs %s", array)
	}
	printer := &logPrinter{app: a, client: c, logsOptions: o, out: a.stdout, asJSON: a.json, headings: true}
	if !o.follow {
		status, err := c.Status(ctx, id)
		if err = cmp.Or(err, o.check(status)); err == nil {
			_, err = printer.more(ctx, status)
		}
		return err
	}
	defer a.outliveClosedPipes()()
	last, err := follow(ctx, c, id, func(status job.Status) (done, active bool, err error) {
		active, err = printer.more(ctx, status)
		attemptOver := o.attempt > 0 && o.attempt <= len(status.Attempts) && status.Attempts[o.attempt-1].Outcome != nil
		noSuchNode := o.node != nil && len(status.Attempts) > 0 && *o.node >= status.Nodes
		return status.State.Final() || attemptOver || noSuchNode, active, err
	})
	if ctx.Err() != nil {
		return a.detached(id)
	}
	if errors.Is(err, syscall.EPIPE) {
		return a.pipeClosed(last)
	}
	return cmp.Or(err, o.check(last))
}

func (o logsOptions) check(status job.Status) error {
	if had := len(status.Attempts); o.attempt > had && status.Tasks == nil {
		return badInput("job %s has had %s, so there is no attempt %d", status.ID, show.Counted(had, "attempt"), o.attempt)
	}
	if o.node != nil && *o.node >= status.Nodes {
		return badInput("job %s has %s, counted from 0, so there is no node %d", status.ID, show.Counted(status.Nodes, "node"), *o.node)
	}
	return checkStored(status, protocol.Logs)
}
