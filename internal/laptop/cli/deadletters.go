package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func (a *app) deadLettersCommand() *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		return a.withDeadLetters(cmd.Context(), func(m *client.Mailbox) error {
			if len(m.Letters) == 0 {
				a.say("Pub/Sub returns no dead letters.")
			}
			return a.printLetters(m.Letters)
		})
	}
	cmd := &cobra.Command{
		Use:     "dead-letters",
		Short:   "List, replay or discard the messages that the functions kept failing on",
		Long:    "List the messages that the functions kept failing on, oldest first, and leave them in place. For operators.",
		Example: "  mayfly dead-letters\n  mayfly dead-letters replay --all --dry-run\n  mayfly dead-letters discard 17000000000000108",
		Args:    takes(),
		RunE:    list,
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List them, and leave them in place", Example: "  mayfly dead-letters list --json", Args: takes(), RunE: list},
		a.disposeCommand(disposal{name: "replay", done: "Replayed", short: "Publish them again, each with its first publish time, and remove them", replays: true}),
		a.disposeCommand(disposal{name: "discard", done: "Discarded", short: "Remove them for good"}),
	)
	return cmd
}

// disposal is one way to be rid of dead letters.
type disposal struct {
	name, done, short    string
	replays, all, dryRun bool
}

func (a *app) disposeCommand(d disposal) *cobra.Command {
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
			return a.withDeadLetters(cmd.Context(), func(m *client.Mailbox) error { return a.dispose(cmd.Context(), m, d, ids) })
		},
	}
	cmd.Flags().BoolVar(&d.all, "all", false, "every dead letter")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "list them, and change nothing")
	return cmd
}

func (a *app) withDeadLetters(ctx context.Context, use func(*client.Mailbox) error) error {
	c, err := a.connectAsOperator(ctx)
	if err != nil {
		return err
	}
	mailbox, err := c.OpenDeadLetters(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(mailbox), mailbox.Close(ctx))
}

func (a *app) dispose(ctx context.Context, m *client.Mailbox, d disposal, ids []string) error {
	chosen, err := a.chooseLetters(m.Letters, d, ids)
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
	a.say("%s %s.", d.done, show.Counted(len(chosen), "dead letter"))
	return a.printLetters(chosen)
}

func (a *app) chooseLetters(letters []client.Letter, d disposal, ids []string) ([]client.Letter, error) {
	for _, id := range ids {
		if !slices.ContainsFunc(letters, func(l client.Letter) bool { return l.ID == id }) {
			return nil, badInput("Pub/Sub returns no dead letter %q, so nothing was done; \"%s\" lists them", id, a.command("dead-letters"))
		}
	}
	chosen := []client.Letter{}
	for _, l := range letters {
		switch named := slices.Contains(ids, l.ID); {
		case !named && !d.all:
		case d.replays && l.Refusal != "" && named:
			return nil, badInput("%s cannot be replayed, as %s; nothing was done", l.ID, l.Refusal)
		case d.replays && l.Refusal != "":
			a.say("Left %s, as %s.", l.ID, l.Refusal)
		case d.replays && l.Caution != "" && !named:
			a.say("Left %s, as %s. Name it to replay it.", l.ID, l.Caution)
		default:
			chosen = append(chosen, l)
		}
	}
	return chosen, nil
}

func (a *app) printLetters(letters []client.Letter) error {
	if a.json {
		return a.printJSON(letters)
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
	return a.printTable(rows)
}
