package operate

import (
	"cmp"
	"context"
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func deadLettersCommand(a *app.App) *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		return withDeadLetters(cmd.Context(), a, func(m *client.Mailbox) error {
			if len(m.Letters) == 0 {
				a.Say("Pub/Sub returns no dead letters.")
			}
			return printLetters(a, m.Letters)
		})
	}
	cmd := &cobra.Command{
		Use:     "dead-letters",
		Short:   "List, replay or discard the messages that the functions kept failing on",
		Long:    "List the messages that the functions kept failing on, oldest first, and leave them in place. For operators.",
		Example: "  mayfly dead-letters\n  mayfly dead-letters replay --all --dry-run\n  mayfly dead-letters discard 17000000000000108",
		Args:    flags.Takes(),
		RunE:    list,
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List them, and leave them in place", Example: "  mayfly dead-letters list --json", Args: flags.Takes(), RunE: list},
		disposeCommand(a, disposal{name: "replay", done: "Replayed", short: "Publish them again, each with its first publish time, and remove them", replays: true}),
		disposeCommand(a, disposal{name: "discard", done: "Discarded", short: "Remove them for good"}),
	)
	return cmd
}

// disposal is one way to be rid of dead letters.
type disposal struct {
	name, done, short    string
	replays, all, dryRun bool
}

func disposeCommand(a *app.App, d disposal) *cobra.Command {
	cmd := &cobra.Command{
		Use:     d.name + " ID... | --all",
		Short:   d.short,
		Example: "  mayfly dead-letters " + d.name + " --all --dry-run",
		Args: func(_ *cobra.Command, ids []string) error {
			if d.all == (len(ids) > 0) {
				return errors.New(d.name + " needs either the IDs of dead letters or --all")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, ids []string) error {
			return withDeadLetters(cmd.Context(), a, func(m *client.Mailbox) error { return dispose(cmd.Context(), a, m, d, ids) })
		},
	}
	cmd.Flags().BoolVar(&d.all, "all", false, "every dead letter")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "list them, and change nothing")
	return cmd
}

func withDeadLetters(ctx context.Context, a *app.App, use func(*client.Mailbox) error) error {
	c, err := a.ConnectAsOperator(ctx)
	if err != nil {
		return err
	}
	mailbox, err := c.OpenDeadLetters(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(mailbox), mailbox.Close(ctx))
}

func dispose(ctx context.Context, a *app.App, m *client.Mailbox, d disposal, ids []string) error {
	chosen, err := chooseLetters(a, m.Letters, d, ids)
	switch {
	case err != nil:
	case d.dryRun:
		d.done = "This would " + d.name
	case d.replays:
		err = m.Replay(ctx, chosen)
	default:
		err = m.Discard(ctx, chosen)
	}
	if err != nil {
		return err
	}
	a.Say("%s %s.", d.done, show.Counted(len(chosen), "dead letter"))
	return printLetters(a, chosen)
}

func chooseLetters(a *app.App, letters []client.Letter, d disposal, ids []string) (chosen []client.Letter, err error) {
	var notes []string
	if d.replays {
		chosen, notes, err = client.ReplayableLetters(letters, ids)
	} else {
		chosen, err = client.NamedLetters(letters, ids)
	}
	if _, unknown := errors.AsType[client.UnknownLetter](err); unknown {
		return nil, badinput.Errorf("%v; \"%s\" lists them", err, a.Command("dead-letters"))
	}
	for _, note := range notes {
		a.Say("%s", note)
	}
	return chosen, err
}

func printLetters(a *app.App, letters []client.Letter) error {
	if a.JSON {
		return a.PrintJSON(letters)
	}
	if len(letters) == 0 {
		return nil
	}
	rows := [][]string{{"ID", "SOURCE", "ACTION", "JOB", "PUBLISHED", "NOTE"}}
	for _, l := range letters {
		note := cmp.Or(l.Refusal, l.Caution)
		if !l.IsCommand() {
			note = "nothing to replay: the sweep does its work"
		}
		rows = append(rows, []string{l.ID, cmp.Or(l.Source, "-"), cmp.Or(string(l.Action), "-"), cmp.Or(l.JobID, "-"), humanize.Time(l.PublishedAt), note})
	}
	return a.PrintTable(rows)
}
