package watch

import (
	"regexp"
	"strconv"
	"strings"
)

// What a name suggests. Only conventions stand behind these, so they help to choose the checkpoint and the moment,
// and never leave a file out.
var (
	stepName = regexp.MustCompile(`(?i)(?:checkpoint|ckpt|chkpt|snapshot|step|epoch|iter|iteration)[-_=]?(\d+)`)
	// saveName has no number but its step, unlike a run's folder that is named after its settings.
	saveName  = regexp.MustCompile(`(?i)^(\D*(checkpoint|ckpt|chkpt|snapshot|step|epoch|iter|iteration)[-_=]?)?\d+$`)
	shardName = regexp.MustCompile(`(?i)(rank|shard|part|worker)[-_=]?\d|\d-of-\d`)
	// partName is one part of a checkpoint, and of no use without the others.
	partName = regexp.MustCompile(`(?i)optim|^opt\b|sched|scaler|rng|random|^ema\b|generator|discriminator|^net[-_]?[gd]\b|^[gd]\.|actor|critic|encoder|decoder|` +
		`^model$|^weights$|(rank|shard|part|worker)[-_=]?\d|\d-of-\d`)
	// temporaryName is about to be replaced by another.
	temporaryName = regexp.MustCompile(`(?i)^\.|^tmp|[-_.](tmp|temp|part|partial|incomplete|new|lock)([-_.][a-z0-9]+)?$`)
	lastName      = regexp.MustCompile(`(?i)(^|[-_.])(last|latest)($|[-_.])`)
	// runName is a directory that a script makes each time it starts. Its number counts no steps.
	runName = regexp.MustCompile(`(?i)^(run|version|exp|experiment|train|trial|attempt|seed|fold|stage)[-_]?\d+$|` +
		`20\d\d-[01]\d-[0-3]\d|20\d\d[01]\d[0-3]\d[-_T]\d|^\d\d-\d\d-\d\d$`)
	// spareName is a copy that is kept for its own sake, and that not every save writes.
	spareName = regexp.MustCompile(`(?i)(^|[-_.])(best|final|prev|previous|old|bak|backup)($|[-_.])`)

	bestName = regexp.MustCompile(`(?i)best`)

	logName = regexp.MustCompile(`(?i)tfevents|\.(log|out|err|wandb)$|(^|[-_.])(logs?|metrics|history|loss|losses)\.(txt|json|jsonl|csv|tsv)$`)
	// resultName is work that no script resumes from.
	resultName = regexp.MustCompile(mediaName.String() + `|(^|[-_.])results\.(txt|json|csv|tsv)$`)
	// mediaName is for people to look at, and so no part of a save.
	mediaName = regexp.MustCompile(`(?i)\.(png|jpe?g|gif|svg|wav|mp4|html)$`)
	// settingsName is written before training starts, and so is no sign of a checkpoint.
	settingsName = regexp.MustCompile(`(?i)\.(ya?ml|toml|md|py|sh|jinja|lock|pid)$|(config|args|params)\.(json|txt)$|^training_args\.bin$|` +
		`^(tokenizer|vocab|merges|special_tokens|added_tokens|chat_template|spiece|\.git|\.mayfly-)`)
	// rankName tells one node's name for a checkpoint from another's.
	rankName = regexp.MustCompile(`(?i)(rank|node|shard|part|worker)[-_=]?\d+`)
	// number is a counter, a measure or a random ID.
	number = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+`)
	digits = regexp.MustCompile(`\d+`)
)

// role is what a file seems to be for.
type role int

const (
	// roleState is whatever a job may resume from.
	roleState role = iota
	roleResult
	roleSettings
	roleLog
)

// hints is what a name suggests.
type hints struct {
	role role
	// shape is what the names of one series have in common, and step is the number by which it is ordered.
	shape string
	step  int

	hasNumber, hasStep, isShard, isTemporary, isSpare bool
}

func hintsOf(name string) hints {
	h := hints{shape: number.ReplaceAllString(name, "#"), isTemporary: temporaryName.MatchString(name), isSpare: spareName.MatchString(name)}
	if h.hasNumber = h.shape != name; h.hasNumber {
		h.step, h.hasStep, h.isShard = stepIn(name), stepName.MatchString(name), shardName.MatchString(name)
	}
	switch {
	case logName.MatchString(name):
		h.role = roleLog
	case resultName.MatchString(name):
		h.role = roleResult
	case settingsName.MatchString(name):
		h.role = roleSettings
	}
	return h
}

func named(pattern *regexp.Regexp) func(*node) bool {
	return func(n *node) bool { return n.parent != nil && pattern.MatchString(n.Name()) }
}

// isState reports whether a job may resume from a file.
func isState(n *node) bool { return n.isFile() && n.role == roleState }

// numberedAmong returns a test for the members of a series. A number alone is not enough: resnet50.pt has one,
// and layer_2.pt is no later than layer_1.pt if both are written again and again.
func numberedAmong(siblings []*node) func(*node) bool {
	alike, rewritten := map[string]int{}, map[string]bool{}
	for _, n := range siblings {
		alike[n.shape]++
		rewritten[n.shape] = rewritten[n.shape] || n.rewrites > 0
	}
	evident := func(n *node) bool {
		counted := strings.HasPrefix(n.shape+".", "#.") || (alike[n.shape] > 1 && !n.isShard)
		return n.hasStep || (counted && !rewritten[n.shape])
	}
	// Beside model_1.pt and model_2.pt, optimizer_1.pt is a member too.
	steps := map[int]bool{}
	for _, n := range filter(siblings, evident) {
		steps[n.step] = true
	}
	return func(n *node) bool {
		return evident(n) || (n.hasNumber && !n.isShard && !rewritten[n.shape] && steps[n.step])
	}
}

func withoutRank(path string) string { return rankName.ReplaceAllString(path, "$1") }

func stepIn(name string) int {
	var found string
	if all := stepName.FindAllStringSubmatch(name, -1); all != nil {
		found = all[len(all)-1][1]
	} else if all := digits.FindAllString(name, -1); all != nil {
		found = all[len(all)-1]
	}
	step, _ := strconv.Atoi(found) // No number is step 0, and too large a one is the last.
	return step
}
