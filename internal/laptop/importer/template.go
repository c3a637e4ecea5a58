package importer

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/plaintext"
	"mayfly.dev/mayfly/internal/core/spec"
)

var (
	// A placeholder is marked as for envsubst, or with brackets. Google's manual writes a bare NAME.
	markedName = regexp.MustCompile(`\$\{(\w+)\}|\$(\w+)|<(\w[\w -]*)>|\{\{ *(\w+) *\}\}`)
	anyName    = regexp.MustCompile(markedName.String() + `|\$\{\w+|\b([A-Z][A-Z0-9_]*)\b`)
	// notForAShell matches the placeholders that mean nothing to a shell, and are unlikely to be another program's.
	notForAShell = regexp.MustCompile(`^\s*(<[A-Z][A-Z0-9_ -]*>|\{\{ *\w+ *\}\})\s*$|\{\{ *[A-Z][A-Z0-9_]* *\}\}`)

	endsInJSONKey = regexp.MustCompile(`[^\\]"\s*:\s*$`)
	followsAKey   = regexp.MustCompile(`^("\s*:|:\s|=)`)
)

// template is a file in which a plain word stands for each placeholder. The values go in once the file has been
// parsed, so that their quotes and line breaks cannot change its structure.
type template struct {
	text []byte
	// values turns the words into values, or back into placeholders if they have none.
	values *strings.Replacer
	// unused are the names that were given a value and are not in the file.
	unused []string
}

func newTemplate(data []byte, set map[string]string) template {
	// The parser says what is wrong with a file that is not text.
	text := string(plaintext.Decode(data))
	marked := map[string]bool{}
	for _, match := range markedName.FindAllStringSubmatch(text, -1) {
		marked[strings.Join(match[1:], "")] = true
	}
	unused := maps.Clone(set)
	var out strings.Builder
	var pairs []string
	done := 0
	for _, at := range anyName.FindAllStringIndex(text, -1) {
		written, before, after := text[at[0]:at[1]], text[max(at[0]-80, 0):at[0]], text[at[1]:]
		name := strings.Join(anyName.FindStringSubmatch(written)[1:], "")
		value, given := set[name]
		switch isBare := name == written; {
		case isBare && (!given || marked[name] || followsAKey.MatchString(after)):
			continue
		case given:
			delete(unused, name)
		case name != "" && strings.HasPrefix(written, "${"):
			value = written // Unquoted, its braces would break a JSON file.
		default:
			continue
		}
		out.WriteString(text[done:at[0]])
		done = at[1]
		if given && endsInJSONKey.MatchString(before) && json.Valid([]byte(value)) {
			out.WriteString(strings.ReplaceAll(value, "\n", " ")) // A number, or a whole list.
			continue
		}
		word := fmt.Sprintf("mayflyplaceholder%dx", len(pairs))
		out.WriteString(word)
		pairs = append(pairs, word, value)
	}
	out.WriteString(text[done:])
	return template{[]byte(out.String()), strings.NewReplacer(pairs...), slices.Sorted(maps.Keys(unused))}
}

// documents parses the file, and puts the values in.
func (t template) documents() ([]spec.Tree, error) {
	var trees []spec.Tree
	for _, document := range spec.Documents(t.text) {
		tree, err := spec.ReadTree(document)
		if err != nil {
			return nil, err
		}
		t.fill(&tree)
		trees = append(trees, tree)
	}
	return trees, nil
}

func (t template) fill(tree *spec.Tree) {
	tree.Key, tree.Text = t.values.Replace(tree.Key), t.values.Replace(tree.Text)
	for i := range tree.Children {
		t.fill(&tree.Children[i])
	}
}

// scriptPath matches the values of a Batch job in which a shell may expand ${NAME} when it runs.
var scriptPath = regexp.MustCompile(`(?i)\.(script\.text|commands\[\d+\]|options|entrypoint|(variables|environments)\.[^.]+)$`)

// checkPlaceholders refuses a Batch job that would carry a placeholder over. What no rule reads needs no value.
func (c *conversion) checkPlaceholders(v *value) {
	for _, match := range markedName.FindAllStringSubmatch(v.Text, -1) {
		name := strings.Join(match[1:], "")
		advice := fmt.Sprintf("--set %s=VALUE", quote(name))
		isMatch := func(found string) bool { return strings.TrimSpace(found) == match[0] }
		switch _, given := c.set[name]; {
		case !v.used || given: // What still looks like one that was given is its value.
		case !scriptPath.MatchString(v.path) || slices.ContainsFunc(notForAShell.FindAllString(v.Text, -1), isMatch):
			// What else was said of it only follows from this.
			c.refusals = slices.DeleteFunc(c.refusals, func(p spec.Problem) bool { return strings.HasPrefix(p.Message, v.path+`: "`) })
			c.refuse(v, "%s has no value; add %s", match[0], advice)
		case isMatch(v.Text):
			c.note(v, "if %s is a placeholder, add %s", match[0], advice)
		}
	}
	for _, child := range v.children {
		c.checkPlaceholders(child)
	}
}
