package look

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
)

func TestStatusPointsOutWhatMayHang(t *testing.T) {
	chatty := client.Activity{JobID: "sweep.0", Printed: true, SilentSeconds: 3, IdleSeconds: new(0.0)}
	stuck := client.Activity{JobID: "sweep.1", Printed: true, SilentSeconds: 3700, IdleSeconds: new(0.0)}
	hung := client.Activity{SilentSeconds: 600, IdleSeconds: new(540.0)}
	unread := client.Activity{SilentSeconds: 7200}
	group, array := job.Status{Nodes: 2}, job.Status{ArrayStatus: protocol.ArrayStatus{Tasks: &protocol.TasksStatus{}}}
	for name, c := range map[string]struct {
		status     job.Status
		all        []client.Activity
		last, note string
	}{
		"a job at work":             {all: []client.Activity{chatty}, last: "3s ago"},
		"a busy and silent job":     {all: []client.Activity{stuck}, last: "1h1m40s ago", note: "It is busy, but has printed nothing for 1h1m40s"},
		"a hung job":                {all: []client.Activity{hung}, last: "none in 10m", note: "It has done nothing at all for 9m"},
		"a missing reading":         {all: []client.Activity{unread}, last: "none in 2h", note: "It has printed nothing for 2h"},
		"a group whose head prints": {status: group, all: []client.Activity{chatty, stuck}, last: "3s ago"},
		"a node that waits":         {status: group, all: []client.Activity{chatty, hung}, last: "3s ago"},
		"a node without news":       {status: group, all: []client.Activity{hung}, last: "none in 10m"},
		"one stuck task":            {status: array, all: []client.Activity{chatty, stuck}, last: "3s ago", note: "Task sweep.1 is busy, but has printed nothing for 1h1m40s"},
	} {
		assert.Equal(t, c.last, lastOutputText(c.all), name)
		first, _, _ := strings.Cut(strings.Join(activityNotes(c.all, c.status), " ")+" ", ". ")
		assert.Equal(t, c.note, strings.TrimSpace(first), name)
	}
}
