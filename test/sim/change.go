package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// change puts a write or a delete into words, for the story.
type change struct {
	name string
	data []byte
}

func (c change) String() string {
	var record job.Record
	var report protocol.Report
	var task protocol.Task
	switch {
	case c.data == nil:
		return "deletes " + c.name
	case strings.HasPrefix(c.name, "records/") && json.Unmarshal(c.data, &record) == nil:
		return "saves the record: " + describeRecord(record)
	case c.name == protocol.LedgerName:
		return "saves the ledger: " + strings.TrimSpace(string(c.data))
	case strings.Contains(c.name, "/tasks/") && json.Unmarshal(c.data, &task) == nil && len(task.Attempts) > 0:
		return fmt.Sprintf("writes %s: %s", c.name, describeReport(task.Last().Report))
	case strings.HasPrefix(c.name, protocol.SignalPrefix) && json.Unmarshal(c.data, &report) == nil:
		return "reports " + describeReport(report)
	default:
		return "writes " + c.name
	}
}

func describeRecord(r job.Record) string {
	parts := []string{fmt.Sprintf("%s %s (%s)", r.ID, r.State, r.Message)}
	for _, l := range r.Launches {
		if !l.Gone {
			parts = append(parts, fmt.Sprintf("launch %d/%d %s, claim %s", l.Number, l.Rank, cmp.Or(l.Retired, "wanted"), cmp.Or(l.Claim, "open")))
		}
	}
	if n := len(r.Attempts); n > 0 {
		parts = append(parts, fmt.Sprintf("attempt %d %s", n, cmp.Or(r.Attempts[n-1].Outcome, "live")))
	}
	if r.Released {
		parts = append(parts, "released")
	}
	return strings.Join(parts, "; ")
}

func describeReport(r protocol.Report) string {
	text := fmt.Sprintf("attempt %d %s", r.Attempt, cmp.Or(string(r.Ending), string(r.Phase), "not begun"))
	if len(r.Snapshots) > 0 {
		text += ", with " + r.Snapshots[0].Path
	}
	if r.Noticed {
		text += ", under notice"
	}
	return text
}
