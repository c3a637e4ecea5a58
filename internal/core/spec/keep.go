package spec

import (
	"strings"

	"mayfly.dev/mayfly/internal/core/placement"
)

// Keep says which of a job's checkpoints its snapshots hold. Empty means KeepAll.
type Keep string

// The choices of what to keep.
const (
	KeepAll Keep = "all"
	// KeepNewest leaves out the superseded checkpoints that nothing refers to.
	KeepNewest Keep = "newest"
)

func keepChoices(*placement.Catalog) []string { return []string{string(KeepAll), string(KeepNewest)} }

func (d *decoder) keep(n *node) {
	text, ok := d.text(n)
	d.job.Keep = Keep(strings.ToLower(text))
	if ok && d.job.Keep != KeepAll && d.job.Keep != KeepNewest {
		d.fail(n, "%q is no choice; write all, or newest to leave superseded checkpoints out", text)
	}
}
