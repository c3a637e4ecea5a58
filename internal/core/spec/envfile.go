package spec

import (
	"errors"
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

var (
	// A shell would expand this, and Docker would not.
	expansion    = regexp.MustCompile(`(^|[^\\])\$[\w{(]`)
	singleQuoted = regexp.MustCompile(`^[^=:]*[=:][\s\p{Z}]*'`)
)

// envFile never quotes a line back: such files hold secrets.
func (d *decoder) envFile(file EnvFile) (pairs []pair) {
	data, ok := plainText(file.Data)
	if !ok || len(data) > MaxBytes {
		d.fail(&node{flag: file.Name}, "it is not UTF-8 text of up to %d KiB", MaxBytes>>10)
		return nil
	}
	for i, line := range strings.Split(string(data), "\n") {
		at := node{kind: textNode, flag: fmt.Sprintf("%s, line %d", file.Name, i+1)}
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, text, err := readVariable(line)
		if err != nil {
			d.fail(&at, "%v", err)
		}
		if name != "" {
			key, value := at, at
			key.text, value.text = name, text
			pairs = append(pairs, pair{&key, &value})
		}
	}
	return pairs
}

// hiddenDollar stands for $ while the library reads a line, as it would expand variables. No text file holds it.
const hiddenDollar = "\x00"

// readVariable reads one line, so that a mistake has a place. It returns the name even if the value is refused.
func readVariable(line string) (name, value string, err error) {
	variables, err := godotenv.Unmarshal(strings.ReplaceAll(line, "$", hiddenDollar))
	if _, nameless := variables[""]; err != nil || nameless || len(variables) != 1 {
		return "", "", errors.New(`expected NAME=value, with any quotes closed on the same line; write a line break as \n in double quotes`)
	}
	for name, value = range variables {
		value = strings.ReplaceAll(value, hiddenDollar, "$")
	}
	if singleQuoted.MatchString(line) {
		return name, value, nil
	}
	if expansion.MatchString(value) {
		err = fmt.Errorf("%s has a $ that could be a variable or a dollar sign; nothing is expanded, so put the value in single quotes", name)
	}
	return name, strings.ReplaceAll(value, `\$`, "$"), err
}
