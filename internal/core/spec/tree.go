package spec

import "slices"

// Tree is a piece of any YAML or JSON file, read with the same care and limits as a job.
type Tree struct {
	// Key is its name in a mapping, and Line is then the key's.
	Key  string
	Line int
	Text string
	// With none of these, nothing was written.
	IsText, IsList, IsMapping bool
	Children                  []Tree
}

// ReadTree reads a file that need not be a job. Its error is always Problems.
func ReadTree(data []byte) (Tree, error) {
	root, err := readDocument(data)
	if err != nil {
		return Tree{}, err
	}
	return root.tree(nil)
}

func (n *node) tree(parents []*node) (Tree, error) {
	if slices.Contains(parents, n) {
		return Tree{}, Problems{n.problem("an alias refers to the value that holds it")}
	}
	t := Tree{Line: n.line, Text: n.text, IsText: n.kind == textNode, IsList: n.kind == listNode, IsMapping: n.kind == mappingNode}
	entries := slices.Clone(n.pairs)
	for _, item := range n.items {
		entries = append(entries, pair{&node{line: item.line}, item})
	}
	for _, entry := range entries {
		child, err := entry.value.tree(append(parents, n))
		if err != nil {
			return Tree{}, err
		}
		child.Key, child.Line = entry.key.text, entry.key.line
		t.Children = append(t.Children, child)
	}
	return t, nil
}
