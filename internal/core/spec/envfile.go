package spec

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/joho/godotenv"
)

// EnvFile is a file of variables in the manner of .env.
type EnvFile struct {
	Name string
	Data []byte
}

// A shell would expand this, and Docker would not.
var expansion = regexp.MustCompile(`(^|[^\\])\$[\w{(]`)

// envFile never quotes a line back: such files hold secrets.
func (d *decoder) envFile(file EnvFile) (pairs []pair) {
	data, ok := plainText(file.Data)
	if !ok || len(data) > MaxBytes {
		d.fail(&node{flag: file.Name}, "it is not UTF-8 text of up to %d KiB", MaxBytes>>10)
		return nil
	}
	for i, line := range strings.Split(string(data), "\n") {
		at := node{kind: textNode, flag: fmt.Sprintf("%s, line %d", file.Name, i+1)}
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// A line at a time, so that a mistake has a place.
		variables, err := godotenv.Unmarshal(line)
		if _, nameless := variables[""]; err != nil || nameless || len(variables) != 1 {
			d.fail(&at, `expected NAME=value, with any quotes closed on the same line; write a line break as \n in double quotes`)
			continue
		}
		// With each $ out of its sight, the library expands nothing.
		unexpanded, _ := godotenv.Unmarshal(strings.ReplaceAll(line, "$", "\x00"))
		for name, text := range variables {
			if typed := strings.ReplaceAll(unexpanded[name], "\x00", "$"); expansion.MatchString(typed) && !strings.Contains(line, "'"+typed+"'") {
				d.fail(&at, "%s has a $ that could be a variable or a dollar sign; nothing is expanded, so put the value in single quotes", name)
			}
			key, value := at, at
			key.text, value.text = name, text
			pairs = append(pairs, pair{&key, &value})
		}
	}
	return pairs
}
