package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

type nodeKind string

const (
	emptyNode   nodeKind = "nothing"
	textNode    nodeKind = "a single value"
	listNode    nodeKind = "a list"
	mappingNode nodeKind = "a mapping"
)

// node is a piece of YAML, JSON or a flag. Values stay text, so 3.10 and off arrive as typed.
type node struct {
	kind  nodeKind
	line  int
	flag  string
	text  string
	items []*node
	pairs []pair
	// expanded is about how many bytes the node would take with its aliases written out.
	expanded int
}

type pair struct{ key, value *node }

func (n *node) problem(format string, args ...any) Problem {
	return Problem{Line: n.line, Flag: n.flag, Message: abridged(fmt.Sprintf(format, args...))}
}

// set replaces the value of a mapping's key, or adds it.
func (n *node) set(key, value *node) {
	n.pairs = slices.DeleteFunc(n.pairs, func(p pair) bool { return p.key.text == key.text })
	n.pairs = append(n.pairs, pair{key, value})
}

// readDocument turns a file or a message into nodes. An empty document is an empty mapping.
func readDocument(data []byte) (*node, error) {
	if len(data) > MaxBytes {
		return nil, Problems{tooLarge(len(data))}
	}
	data, ok := plainText(data)
	if !ok {
		return nil, Problems{{Message: "the job is not UTF-8 text; save it as UTF-8"}}
	}
	if json.Valid(data) {
		return readJSON(data)
	}
	return readYAML(data)
}

// plainText returns UTF-8 with no byte-order mark and no carriage return, which bash would take for part of a command's name.
func plainText(data []byte) ([]byte, bool) {
	data = plaintext.UnixLines(plaintext.Decode(data))
	return data, utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
}
