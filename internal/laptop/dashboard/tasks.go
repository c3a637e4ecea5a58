package dashboard

import (
	"context"
	"strings"

	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
)

type taskTable struct {
	States []choice
	Rows   []taskRow
	Pager  pager
	// HasValues is true of a matrix, and not of a plain count.
	HasValues bool
}

type taskRow struct {
	array.TaskLine
	// ExitCode is nil unless the command exited by itself, and that could be read. Unread means that it is being read.
	ExitCode *int
	Unread   bool
}

func exitedBadly(task array.TaskLine) bool {
	return task.Reason != nil && *task.Reason == job.ReasonExit
}

// taskTable reads the exit codes of one page alone, as each takes a call and an array has up to thousands.
func (s *Server) taskTable(f frame, tasks []array.TaskLine) *taskTable {
	t := &taskTable{HasValues: len(tasks) > 0 && len(tasks[0].Values) > 0}
	tasks, t.States = byState(tasks, f.query.Get("state"), func(t array.TaskLine) job.State { return t.State })
	tasks, t.Pager = paged(f, tasks)
	var failed []string
	for _, task := range tasks {
		if exitedBadly(task) {
			failed = append(failed, task.ID)
		}
	}
	codes := s.exitCodes.ask(strings.Join(failed, " "))()
	for _, task := range tasks {
		row := taskRow{TaskLine: task, ExitCode: codes.value[task.ID], Unread: exitedBadly(task) && !codes.known() && codes.err == nil}
		if task.State == job.Succeeded {
			row.ExitCode = new(0)
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// readExitCodes takes IDs with spaces between them, as the key of a source cannot be a list.
func (s *Server) readExitCodes(ctx context.Context, list string) (map[string]*int, error) {
	ids := strings.Fields(list)
	codes := make([]*int, len(ids))
	err := transfer.Each(ctx, ids, func(ctx context.Context, i int, id string) error {
		status, err := s.cloud.Status(ctx, id)
		codes[i] = status.ExitCode
		return err
	})
	byID := map[string]*int{}
	for i, id := range ids {
		byID[id] = codes[i]
	}
	return byID, err
}
