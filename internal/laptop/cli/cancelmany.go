package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// selection is the jobs that a cancel without an ID is for.
type selection struct {
	all    bool
	labels []string
	dryRun bool
}

// labelMatcher returns the test that a job has every label asked for.
func labelMatcher(asked []string) (func(labels map[string]string) bool, error) {
	var wanted [][2]string
	for _, label := range asked {
		name, value, ok := strings.Cut(label, "=")
		if !ok || name == "" {
			return nil, badInput("--label: %q is not a name and a value; write it like client=acme", label)
		}
		wanted = append(wanted, [2]string{name, value})
	}
	return func(labels map[string]string) bool {
		return !slices.ContainsFunc(wanted, func(label [2]string) bool {
			value, has := labels[label[0]]
			return !has || value != label[1]
		})
	}, nil
}

func (a *app) cancelMany(ctx context.Context, s selection) error {
	matches, err := labelMatcher(s.labels)
	if err != nil {
		return err
	}
	connect := a.connect
	if s.all {
		connect = a.connectAsOperator
	}
	c, err := connect(ctx)
	if err != nil {
		return err
	}
	// One job that cannot be read must not keep the others running.
	unfinished, unread := c.Unfinished(ctx)
	jobs := slices.DeleteFunc(append([]job.Status{}, unfinished...), func(status job.Status) bool { return !matches(status.Labels) })
	if s.dryRun {
		a.say("This would cancel %s.", show.Counted(len(jobs), "job"))
	} else if err := a.cancelSelected(ctx, c, s, jobs); err != nil {
		return err
	}
	if err := a.printJobs(jobs); err != nil || unread == nil {
		return err
	}
	return fmt.Errorf("some jobs could not be read, and may go on: %w", unread)
}

func (a *app) cancelSelected(ctx context.Context, c *client.Client, s selection, jobs []job.Status) (err error) {
	if s.all {
		err = a.operate(ctx, c, protocol.ActionCancelAll)
	} else {
		err = c.CancelEach(ctx, jobs)
	}
	if err != nil {
		return err
	}
	switch saved, err := c.AwaitCancels(ctx, jobs, operatorLimit); {
	case err != nil:
		return fmt.Errorf("the cancel is published, but it is not known whether it took effect: %w", err)
	case !saved:
		a.say("The cancel of %s is published, but the submit function has not confirmed it for each yet.", show.Counted(len(jobs), "job"))
	case len(jobs) == 0 && !s.all:
		a.say("No unfinished job has %s, so none is cancelled.", strings.Join(s.labels, " and "))
	case len(jobs) == 0:
		a.say("There is no unfinished job to cancel.")
	default:
		a.say("Cancelling %s. \"%s\" shows what still bills.", show.Counted(len(jobs), "job"), a.command("resources"))
	}
	if s.all {
		a.say("Any job that was published before now is cancelled as it arrives. Later ones start, unless you run \"%s\".", a.command("pause"))
	}
	return nil
}
