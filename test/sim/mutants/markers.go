package mutants

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const markerPrefix = "//mutant:"

// A place is a marked statement of the product.
type place struct {
	file      *sourceFile
	function  *ast.FuncDecl
	statement ast.Stmt
}

type sourceFile struct {
	path      string
	content   []byte
	syntax    *ast.File
	positions *token.File
}

func (f *sourceFile) text(node ast.Node) string {
	return string(f.content[f.positions.Offset(node.Pos()):f.positions.Offset(node.End())])
}

// findPlaces returns the marked statements under a folder, by their markers' names.
func findPlaces(folder string) (map[string]place, error) {
	places := map[string]place{}
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(content, []byte(markerPrefix)) {
			return err
		}
		files := token.NewFileSet()
		syntax, err := parser.ParseFile(files, path, content, parser.ParseComments)
		if err != nil {
			return err
		}
		file := &sourceFile{path, content, syntax, files.File(syntax.Pos())}
		return file.addPlaces(places)
	})
	return places, err
}

func (f *sourceFile) addPlaces(places map[string]place) error {
	for _, group := range f.syntax.Comments {
		for _, comment := range group.List {
			name, isMarker := strings.CutPrefix(comment.Text, markerPrefix)
			if !isMarker {
				continue
			}
			if other, taken := places[name]; taken {
				return fmt.Errorf("%s is in both %s and %s", comment.Text, other.file.path, f.path)
			}
			found, ok := f.statementAt(f.positions.Line(group.End()) + 1)
			if !ok {
				return fmt.Errorf("%s: no statement starts on the line after %s", f.path, comment.Text)
			}
			places[name] = found
		}
	}
	return nil
}

// statementAt finds the outermost statement that starts on a line.
func (f *sourceFile) statementAt(line int) (place, bool) {
	for _, declaration := range f.syntax.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction {
			continue
		}
		for node := range ast.Preorder(function) {
			s, isStatement := node.(ast.Stmt)
			if isStatement && f.positions.Line(s.Pos()) == line {
				return place{f, function, s}, true
			}
		}
	}
	return place{}, false
}
