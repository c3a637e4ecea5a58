package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// jsonReader reads JSON with a JSON parser, as YAML parsers differ from it on tabs and escapes.
type jsonReader struct {
	data    []byte
	decoder *json.Decoder
	offset  int64
	line    int
	depth   int
}

func readJSON(data []byte) (*node, error) {
	r := jsonReader{data: data, decoder: json.NewDecoder(bytes.NewReader(data)), line: 1}
	r.decoder.UseNumber()
	return r.read()
}

func (r *jsonReader) read() (*node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, Problems{{Line: r.line, Message: "not valid JSON: " + err.Error()}}
	}
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end

	switch token {
	case nil:
		return &node{kind: emptyNode, line: r.line}, nil
	case json.Delim('['):
		return r.readChildren(listNode)
	case json.Delim('{'):
		return r.readChildren(mappingNode)
	default:
		return &node{kind: textNode, line: r.line, text: fmt.Sprint(token)}, nil
	}
}

func (r *jsonReader) readChildren(kind nodeKind) (*node, error) {
	if r.depth++; r.depth > maxDepth {
		return nil, Problems{tooDeep(r.line)}
	}
	defer func() { r.depth-- }()
	n := &node{kind: kind, line: r.line}
	var children []*node
	for r.decoder.More() {
		child, err := r.read()
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	if kind == listNode {
		n.items = children
	} else {
		for i := 0; i+1 < len(children); i += 2 {
			n.pairs = append(n.pairs, pair{children[i], children[i+1]})
		}
	}
	_, err := r.read() // The closing bracket.
	return n, err
}
