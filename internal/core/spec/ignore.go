package spec

import (
	"strings"

	"mayfly.dev/mayfly/internal/core/placement"
)

// IgnoreRules says whose rules leave files out of an upload. Empty means IgnoreAsGit.
type IgnoreRules string

// The choices of rules.
const (
	IgnoreAsGit IgnoreRules = "git"
	// IgnoreAsSkyPilot follows the workdir's .skyignore if it has one, and else git.
	IgnoreAsSkyPilot IgnoreRules = "skypilot"
)

func ignoreChoices(*placement.Catalog) []string {
	return []string{string(IgnoreAsGit), string(IgnoreAsSkyPilot)}
}

func (d *decoder) ignoreRules(n *node) {
	text, ok := d.text(n)
	d.job.IgnoreRules = IgnoreRules(strings.ToLower(text))
	if ok && d.job.IgnoreRules != IgnoreAsGit && d.job.IgnoreRules != IgnoreAsSkyPilot {
		d.fail(n, "%q is no choice; write git, or skypilot to follow a .skyignore", text)
	}
}
