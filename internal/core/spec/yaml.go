package spec

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlReader shares one node between an anchor and its aliases, so aliases cannot multiply memory.
type yamlReader struct {
	lines    []string
	anchored map[*yaml.Node]*node
	merged   int
	depth    int
	problems Problems
	// overLimit ends the reading.
	overLimit bool
	// suspect is the line being read, if it may hold a tag. One line can have thousands of values.
	suspect     []rune
	suspectLine int
}

func (r *yamlReader) refuse(problem Problem) {
	if !r.overLimit {
		r.problems, r.overLimit = append(r.problems, problem), true
	}
}

func readYAML(data []byte) (*node, error) {
	r := yamlReader{lines: strings.SplitAfter(string(data), "\n"), anchored: map[*yaml.Node]*node{}}
	documents, err := yamlDocuments(string(data))
	switch {
	case err != nil:
		return nil, Problems{r.syntaxProblem(err)}
	case len(documents) == 0:
		return &node{kind: mappingNode}, nil
	case len(documents) > 1:
		return nil, Problems{{Line: documents[1].Line, Message: "a second document starts here; a file holds one job, or for run and submit several that each have an id"}}
	}
	root := r.read(documents[0])
	if len(r.problems) > 0 {
		return nil, r.problems[:min(len(r.problems), maxProblems)]
	}
	return root, nil
}

// yamlDocuments returns the documents that are not empty.
func yamlDocuments(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if body := document.Content[0]; !isBlank(body) {
			documents = append(documents, body)
		}
	}
}

func isBlank(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxProblem finds the line itself, as the library often names the start of the enclosing block,
// or none. It is the last line of the shortest start of the file that fails in the same way.
func (r *yamlReader) syntaxProblem(err error) Problem {
	cause := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	at := sort.Search(len(r.lines)-1, func(last int) bool {
		_, err := yamlDocuments(strings.Join(r.lines[:last+1], ""))
		return err != nil && strings.HasSuffix(err.Error(), cause)
	})
	if strings.HasPrefix(cause, "exceeded max depth") {
		return tooDeep(at + 1)
	}
	advice := `check the indentation and the brackets, and quote a value that holds ": " or starts with a symbol`
	switch line, upTo := r.lines[at], strings.Join(r.lines[:at+1], ""); {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		advice = "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		advice = "remove the Markdown fence around the job"
	case strings.Contains(upTo, ":\u00a0"):
		advice = "a colon is followed by a no-break space, as in text copied from a web page; type a plain space"
	case strings.HasPrefix(strings.TrimSpace(upTo), "//"):
		advice = "a comment starts with #"
	}
	return Problem{Line: at + 1, Message: abridged("not valid YAML or JSON (" + cause + "); " + advice)}
}

func (r *yamlReader) read(source *yaml.Node) *node {
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	if shared := r.anchored[source]; shared != nil {
		return shared
	}
	n := &node{kind: textNode, line: source.Line, text: source.Value}
	if r.overLimit {
		return n
	}
	if source.Anchor != "" {
		r.anchored[source] = n
	}
	if r.isTagged(source) {
		r.problems = append(r.problems, n.problem("YAML reads a leading ! as a tag; quote a value that starts with one"))
	}
	r.depth++
	defer func() { r.depth-- }()
	switch {
	case source.Kind != yaml.ScalarNode && r.depth > maxDepth:
		r.refuse(tooDeep(source.Line))
	case source.Kind == yaml.MappingNode:
		r.readMapping(n, source.Content)
	case source.Kind == yaml.SequenceNode:
		n.kind = listNode
		for _, item := range source.Content {
			n.items = append(n.items, r.read(item))
		}
	case isBlank(source):
		n.kind = emptyNode
	}
	if n.measure(); n.expanded > maxExpanded {
		r.refuse(tooExpanded(source.Line))
	}
	return n
}

func (n *node) measure() {
	size := 1 + len(n.text)
	for _, item := range n.items {
		size += item.expanded
	}
	for _, p := range n.pairs {
		size += p.key.expanded + p.value.expanded
	}
	n.expanded = size
}

// isTagged looks at the text for a bare !, which the library drops. In a script it would have meant "not".
func (r *yamlReader) isTagged(source *yaml.Node) bool {
	if source.Style&yaml.TaggedStyle != 0 {
		return source.Tag != "!!str"
	}
	if source.Kind != yaml.ScalarNode || source.Line > len(r.lines) {
		return false
	}
	if r.suspectLine != source.Line {
		r.suspectLine, r.suspect = source.Line, nil
		if line := r.lines[source.Line-1]; strings.Contains(line, "! ") {
			r.suspect = []rune(line)
		}
	}
	return source.Column <= len(r.suspect) && r.suspect[source.Column-1] == '!'
}

func (r *yamlReader) readMapping(n *node, keysAndValues []*yaml.Node) {
	n.kind = mappingNode
	var sources []*node
	given := map[string]bool{}
	for i := 0; i+1 < len(keysAndValues); i += 2 {
		key, value := r.read(keysAndValues[i]), r.read(keysAndValues[i+1])
		switch {
		case keysAndValues[i].Tag != "!!merge":
			n.pairs, given[key.text] = append(n.pairs, pair{key, value}), true
		case value.kind == listNode:
			// Each source counts as an entry, so more than this are refused below.
			sources = append(sources, value.items[:min(len(value.items), max(maxMerged+1-r.merged-len(sources), 0))]...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if r.merged += max(len(source.pairs), 1); source.kind != mappingNode || r.merged > maxMerged {
			r.refuse(n.problem("<< merges mappings only, and at most %d entries in all", maxMerged))
			return
		}
		for _, p := range source.pairs {
			if !given[p.key.text] {
				n.pairs, given[p.key.text] = append(n.pairs, p), true
			}
		}
	}
}
