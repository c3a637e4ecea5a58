package follow

import (
	"context"
	"fmt"
	"strings"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

const lastLines = 10

// LastLines quotes the end of the output that best explains a failure. It is empty if that cannot be read.
func LastLines(ctx context.Context, c *client.Client, status job.Status) string {
	id, attempt, node, whose := status.ID, len(status.Attempts), 0, ""
	if t := status.Tasks; t != nil && len(t.FailedTasks) > 0 {
		id = spec.TaskID{Array: id, Index: t.FailedTasks[0]}.String()
		whose = " of " + id
	} else if attempt > 0 && status.Attempts[attempt-1].Node != nil {
		node = *status.Attempts[attempt-1].Node
		whose = fmt.Sprint(" of node ", node)
	}
	chunks, _ := c.NodeLog(id, attempt, node).Glimpse(ctx, lastLines)
	var output, shown strings.Builder
	for _, chunk := range chunks {
		output.Write(chunk.Data)
	}
	for line := range strings.Lines(output.String()) {
		// A progress bar redraws its line; only its last state is of use.
		line = strings.TrimRight(line, "\r\n")
		fmt.Fprintf(&shown, "\n  | %.300s", line[strings.LastIndexByte(line, '\r')+1:])
	}
	if shown.Len() == 0 {
		return ""
	}
	return "Last lines" + whose + ":" + shown.String()
}
