package importer

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mayfly.dev/mayfly/internal/core/spec"
)

// value is a piece of the original file that knows whether a rule has read it. Nil is a key that is absent.
type value struct {
	spec.Tree
	c        *conversion
	path     string
	children []*value
	read     bool
	// used is set where the text itself was asked for, and not only accepted or dropped.
	used bool
}

func (c *conversion) wrap(tree spec.Tree, path string) *value {
	v := &value{Tree: tree, c: c, path: path}
	if slices.Contains([]string{"null", "Null", "NULL", "~"}, v.Text) {
		v.Text, v.IsText = "", false
	}
	for i, child := range tree.Children {
		below := strings.TrimPrefix(path+"."+child.Key, ".")
		if tree.IsList {
			below = fmt.Sprintf("%s[%d]", path, i)
		}
		v.children = append(v.children, c.wrap(child, below))
	}
	return v
}

func (v *value) isEmpty() bool { return v == nil || !v.IsText && len(v.children) == 0 }

func (v *value) isMapping() bool { return v != nil && v.IsMapping }

// fold makes task_count and taskCount one key, as they are to Batch.
func fold(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// get follows keys, and returns nil unless there is a value. Of a repeated key the last counts, and the others stay unread.
func (v *value) get(keys ...string) *value {
	if len(keys) == 0 || v == nil {
		return v
	}
	for _, child := range slices.Backward(v.children) {
		if fold(child.Key) != fold(keys[0]) {
			continue
		}
		if child.isEmpty() {
			child.read = true
			return nil
		}
		return child.get(keys[1:]...)
	}
	return nil
}

// has reports whether any of the keys has a value.
func (v *value) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return v.get(key) != nil })
}

// entries returns a mapping's values, without those that a repeated key replaces.
func (v *value) entries() []*value {
	if v == nil {
		return nil
	}
	if !v.IsMapping {
		v.c.refuse(v, "expected a mapping, such as {name: value}")
		return nil
	}
	last := map[string]*value{}
	for _, child := range v.children {
		last[child.Key] = child
	}
	return slices.DeleteFunc(slices.Clone(v.children), func(child *value) bool { return last[child.Key] != child })
}

// items returns a list's values, or any other value as a list of one.
func (v *value) items() []*value {
	switch {
	case v == nil:
		return nil
	case v.IsList:
		return v.children
	default:
		return []*value{v}
	}
}

func (v *value) first() *value {
	if items := v.items(); len(items) > 0 {
		return items[0]
	}
	return nil
}

// peek looks at the text without carrying it over.
func (v *value) peek() string {
	if v == nil {
		return ""
	}
	return v.Text
}

func (v *value) text() string {
	if v == nil {
		return ""
	}
	if len(v.children) > 0 {
		v.c.refuse(v, "expected a single value; quote text that holds \": \" or starts with a bracket")
	}
	v.read, v.used = true, true
	return v.Text
}

func (v *value) texts() (texts []string) {
	for _, item := range v.items() {
		texts = append(texts, item.text())
	}
	return texts
}

// word reads a keyword.
func (v *value) word() string { return strings.ToLower(strings.TrimSpace(v.text())) }

func (v *value) isTrue() bool {
	word := v.word()
	yes := slices.Contains([]string{"true", "yes", "on"}, word)
	if !yes && !slices.Contains([]string{"", "false", "no", "off"}, word) {
		v.c.refuse(v, "%q is neither true nor false", v.Text)
	}
	return yes
}

func (v *value) integer() int {
	number, err := strconv.ParseInt(v.word(), 10, 32)
	if v != nil && (err != nil || number < 0) {
		v.c.refuse(v, "%q is not a whole number", v.Text)
		return 0
	}
	return int(number)
}

var amountPattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?)(?:([kmgt])i?b?)?\+?$`)

// lowerEnd reads 4, 4+, 24GB or 24GB..80GB. A size comes in GB.
func (v *value) lowerEnd(text string) float64 {
	low, _, isRange := strings.Cut(strings.ToLower(strings.ReplaceAll(text, " ", "")), "..")
	parts := amountPattern.FindStringSubmatch(low)
	if parts == nil {
		if v != nil && (low != "" || !isRange) {
			v.c.refuse(v, "%q is not an amount, such as 4, 4+, 24GB or 24GB..80GB", text)
		}
		return 0
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits numbers only.
	return number * map[string]float64{"k": 1.0 / (1 << 20), "m": 1.0 / 1024, "g": 1, "": 1, "t": 1024}[parts[2]]
}

// least reads an amount, or the lower end of a range, rounding up.
func (v *value) least() int {
	if v.isMapping() {
		v.get("max").accept()
		return v.get("min").least()
	}
	return int(math.Ceil(v.lowerEnd(v.text())))
}

// duration reads seconds, or a number with a unit up to weeks.
func (v *value) duration() (d spec.Duration) {
	text, times := v.word(), spec.Duration(1)
	if v == nil {
		return 0
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	} else if weeks, ok := strings.CutSuffix(text, "w"); ok {
		text, times = weeks+"d", 7
	}
	if d.UnmarshalText([]byte(text)) != nil {
		v.c.refuse(v, "%q is not a duration, such as 3600s or 2h", v.Text)
	}
	return d * times
}

func (v *value) usd() spec.USD {
	amount, err := spec.ParseUSD(v.text())
	if v != nil && err != nil {
		v.c.refuse(v, "%v", err)
	}
	return amount
}

// accept is for a value that asks for what Mayfly does anyway.
func (v *value) accept() {
	if v != nil {
		v.read = true
	}
}

// drop leaves a value out, and says why.
func (v *value) drop(format string, args ...any) {
	if v != nil {
		v.read = true
		v.c.note(v, "left out; "+format, args...)
	}
}

// dropEach leaves out those of the keys that are there, each for its reason.
func (v *value) dropEach(reasons map[string]string) {
	for key, reason := range reasons {
		v.get(key).drop("%s", reason)
	}
}

func (v *value) isTouched() bool {
	return v.read || slices.ContainsFunc(v.children, (*value).isTouched)
}

// noteUnread names the largest pieces of which no rule has read anything.
func (v *value) noteUnread() {
	for _, child := range v.children {
		switch {
		case !child.isTouched():
			child.drop("Mayfly has no equivalent")
		case !child.read:
			child.noteUnread()
		}
	}
}
