package mutants

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// chosenMutant is the environment variable that names the mutant which a program built with the overlay acts as.
const chosenMutant = "MAYFLY_MUTANT"

// A splice puts text in the place of a stretch of source.
type splice struct {
	from, to token.Pos
	text     string
}

// overlayFiles returns the source, by path, that holds all the mutants at once, so that they share one build.
// A function that a mutant edits begins with an edited copy of its body, which runs if that mutant is chosen.
func overlayFiles(places map[string]place, mutants []mutant) (map[string]string, error) {
	copies := map[*sourceFile][]splice{}
	for _, m := range mutants {
		splices := map[place][]splice{} // By function: the key's statement is nil.
		for _, e := range m.edits {
			at, found := places[e.marker]
			if !found {
				return nil, fmt.Errorf("%q: no comment says %s%s", m.name, markerPrefix, e.marker)
			}
			node := e.part(at.statement)
			if node == nil {
				return nil, fmt.Errorf("%q: the statement after %s%s lacks the part to edit", m.name, markerPrefix, e.marker)
			}
			code := strings.ReplaceAll(e.code, "$", at.file.text(node))
			function := place{file: at.file, function: at.function}
			splices[function] = append(splices[function], splice{node.Pos(), node.End(), code})
		}
		for at, edits := range splices {
			copies[at.file] = append(copies[at.file], at.file.editedCopy(at.function, m.name, edits))
		}
	}
	files := map[string]string{}
	for file, splices := range copies {
		files[file.path] = file.apply(splices, file.syntax.FileStart, file.syntax.FileEnd)
		files[filepath.Join(filepath.Dir(file.path), "chosen_mutant.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar chosenMutant = os.Getenv(%q)\n", file.syntax.Name, chosenMutant)
	}
	return files, nil
}

// editedCopy returns what goes at the start of a function. Its line directives make the compiler blame the mutant
// by name for an error in the copy.
func (f *sourceFile) editedCopy(function *ast.FuncDecl, name string, edits []splice) splice {
	body := f.apply(edits, function.Body.Pos(), function.Body.End())
	run := "func() " + body + "(); return"
	if results := function.Type.Results; results != nil {
		run = "return func() " + f.text(results) + body + "()"
	}
	start := function.Body.Lbrace + 1
	line := f.positions.Line(start)
	return splice{start, start, fmt.Sprintf("/*line %s:%d*/ if chosenMutant == %q { %s }; /*line %s:%d*/",
		"mutant "+name, line, name, run, filepath.Base(f.path), line)}
}

// apply returns a stretch of the file with the splices made.
func (f *sourceFile) apply(splices []splice, from, to token.Pos) string {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var result strings.Builder
	for _, s := range append(splices, splice{from: to, to: to}) {
		result.Write(f.content[f.positions.Offset(from):f.positions.Offset(s.from)])
		result.WriteString(s.text)
		from = s.to
	}
	return result.String()
}

// writeOverlay stores the files in a folder, and returns the path to give to the go command's -overlay.
func writeOverlay(folder string, files map[string]string) (string, error) {
	replace := map[string]string{}
	for i, path := range slices.Sorted(maps.Keys(files)) {
		replace[path] = filepath.Join(folder, strconv.Itoa(i)+".go")
		if err := os.WriteFile(replace[path], []byte(files[path]), 0o644); err != nil {
			return "", err
		}
	}
	description, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, "overlay.json")
	return path, os.WriteFile(path, description, 0o644)
}
