package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/pattern"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

// The names of the ignore files.
const (
	gitIgnore    = ".gitignore"
	mayflyIgnore = ".mayflyignore"
	skyIgnore    = ".skyignore"
)

// verdict is what ignore rules say of a path. It is zero if none of them matches.
type verdict struct {
	// source is the file and the line that decided.
	source   string
	excluded bool
	// byName means that the line spells out the path's last part, with no wildcard.
	byName bool
}

// rule is one line of an ignore file.
type rule struct {
	verdict
	// dir is the folder from which the pattern counts, with a slash at its end.
	dir         string
	pattern     *regexp.Regexp
	foldersOnly bool
}

// rules are in rising order of priority.
type rules []rule

// readRules reads an ignore file whose patterns count from dir. A file that is absent has none.
func readRules(file, dir string) (rules, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var list rules
	name := filepath.Base(file)
	data = plaintext.Decode(data)
	if name != gitIgnore { // To git a lone CR is part of a name.
		data = plaintext.UnixLines(data)
	}
	for line := range strings.Lines(string(data)) {
		line = strings.TrimRight(line, "\r\n")
		text := line
		if name == skyIgnore {
			text = fromSkyPilot(line)
		}
		if r, ok := parseRule(text); ok {
			r.source = name + ": " + line
			r.dir = strings.TrimSuffix(filepath.ToSlash(dir), "/") + "/"
			list = append(list, r)
		}
	}
	return list, err
}

// parseRule reads a line in git's syntax. It reports false for one that can match nothing.
func parseRule(line string) (r rule, ok bool) {
	glob := strings.TrimRight(line, " ")
	if strings.HasSuffix(glob, `\`) && glob != line {
		glob += " "
	}
	if glob == "" || strings.HasPrefix(glob, "#") {
		return r, false
	}
	glob, negated := strings.CutPrefix(glob, "!")
	r.excluded = !negated
	glob, r.foldersOnly = strings.CutSuffix(glob, "/")
	r.byName = !pattern.HasMeta(path.Base(glob), 0)
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	expression, err := pattern.Regexp(strings.TrimPrefix(glob, "/"), pattern.Filenames|pattern.EntireString|pattern.GlobLeadingDot)
	if err == nil {
		r.pattern, err = regexp.Compile(expression)
	}
	return r, err == nil
}

// fromSkyPilot puts a line of a .skyignore in git's syntax. SkyPilot trims it, knows no "!", and
// matches it at any depth unless it starts with a slash.
func fromSkyPilot(line string) string {
	line = strings.TrimSpace(line)
	if line == "" || line[0] == '#' || line[0] == '/' {
		return line
	}
	if strings.HasSuffix(line, "/") {
		return "**/" + path.Clean(line) + "/"
	}
	return "**/" + path.Clean(line)
}

// with adds the rules of an ignore file in a folder.
func (list rules) with(dir, name string) (rules, error) {
	own, err := readRules(filepath.Join(dir, name), dir)
	return slices.Concat(list, own), err
}

// judge looks at a path alone. The folders above it were judged on the way down.
func (list rules) judge(file string, isDir bool) verdict {
	for _, r := range slices.Backward(list) {
		if r.matches(file, isDir) {
			return r.verdict
		}
	}
	return verdict{}
}

func (r rule) matches(file string, isDir bool) bool {
	below, inside := strings.CutPrefix(filepath.ToSlash(file), r.dir)
	return inside && (isDir || !r.foldersOnly) && r.pattern.MatchString(below)
}

// admitting drops the rules that leave a folder out, and keeps the others.
func (list rules) admitting(dir string) rules {
	if !list.judge(dir, true).excluded {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), func(r rule) bool { return r.excluded && r.matches(dir, true) })
}
