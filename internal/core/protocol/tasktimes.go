package protocol

import (
	"time"

	"mayfly.dev/mayfly/internal/core/spec"
)

// A task with nothing to do, such as an empty shard, ends at once and says nothing of the others. There may be many
// in a row, so a fair sample has both a least number of tasks and a least time.
const (
	fairCount = 3
	fairTotal = spec.Duration(10 * time.Minute)
)

// TaskTimes sums up how long the tasks that have succeeded took.
type TaskTimes struct {
	Count   int           `json:"count,omitzero"`
	Total   spec.Duration `json:"total,omitzero"`
	Longest spec.Duration `json:"longest,omitzero"`
}

// OneTask is the times of a single task.
func OneTask(took spec.Duration) TaskTimes { return TaskTimes{Count: 1, Total: took, Longest: took} }

// Plus joins two samples.
func (t TaskTimes) Plus(other TaskTimes) TaskTimes {
	return TaskTimes{Count: t.Count + other.Count, Total: t.Total + other.Total, Longest: max(t.Longest, other.Longest)}
}

// Fair reports whether the other tasks can be judged by these. A short timeout shows that all tasks are short.
func (t TaskTimes) Fair(timeout spec.Duration) bool {
	return t.Count >= fairCount && t.Total >= min(fairTotal, timeout/10)
}
