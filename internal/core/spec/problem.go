package spec

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one mistake in a job, and where it was made.
type Problem struct {
	// Line counts from 1. It is 0 for a flag and for the document as a whole.
	Line    int    `json:"line,omitzero"`
	Flag    string `json:"flag,omitzero"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	switch {
	case p.Flag != "":
		return p.Flag + ": " + p.Message
	case p.Line > 0:
		return fmt.Sprintf("line %d: %s", p.Line, p.Message)
	default:
		return p.Message
	}
}

// Problems is the error that Parse returns: every mistake found, in the document's order.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Suggest offers the choice nearest to a mistyped word or, if none is near, all of them.
func Suggest(word string, choices []string) string {
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		if len(word) > 2*len(choice) {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	if best == "" {
		return "choose from " + strings.Join(choices, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// Problemf returns Problems with one message, which is about no line of a file.
func Problemf(format string, args ...any) error {
	return Problems{{Message: fmt.Sprintf(format, args...)}}
}
