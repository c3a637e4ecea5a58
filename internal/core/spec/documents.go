package spec

import (
	"bytes"
	"regexp"
	"slices"
)

var (
	// In YAML, three dashes at the start of a line begin a document even inside a script.
	documentStart = regexp.MustCompile(`(?m)^---(\s|$)`)
	meaningful    = regexp.MustCompile(`(?m)^(---[ \t]+[^\s#]|[ \t]*(-[^-]|[^\s#%.-]))`)
)

// Documents cuts a file into the YAML documents that are not empty. Each keeps the numbers of its lines.
// A file that has no two is returned as it is.
func Documents(data []byte) [][]byte {
	text, ok := plainText(data)
	if !ok || len(data) > MaxBytes {
		return [][]byte{data}
	}
	var documents [][]byte
	from := 0
	for _, next := range append(documentStart.FindAllIndex(text, -1), []int{len(text)}) {
		if document := text[from:next[0]]; meaningful.Match(document) {
			linesBefore := bytes.Repeat([]byte("\n"), bytes.Count(text[:from], []byte("\n")))
			documents = append(documents, slices.Concat(linesBefore, document))
		}
		from = next[0]
	}
	if len(documents) < 2 || len(documents) > maxDocuments {
		return [][]byte{data}
	}
	return documents
}

// maxDocuments bounds the stages of a pipeline.
const maxDocuments = 100

// Stages returns the jobs of a file in which there are several, each with an id. Of any other file it returns none.
func Stages(data []byte) [][]byte {
	documents := Documents(data)
	if len(documents) < 2 {
		return nil
	}
	for _, document := range documents {
		tree, err := ReadTree(document)
		if err != nil || !slices.ContainsFunc(tree.Children, func(key Tree) bool { return key.Key == "id" }) {
			return nil
		}
	}
	return documents
}
