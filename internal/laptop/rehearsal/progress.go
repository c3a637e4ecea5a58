package rehearsal

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// digits stand apart from a word, unlike those of gpt2.pt.
	digits = regexp.MustCompile(`(?i)(?:^|[-_=.]|epoch|iter|ckpt|checkpoint)(\d+)(?:$|[-_.])`)
	number = regexp.MustCompile(`-?\d+(\.\d+)?(e[-+]?\d+)?`)
	// timestamp rises whether or not a job resumes.
	timestamp = regexp.MustCompile(`\d{10}|20\d\d[-_]?[01]\d[-_]?[0-3]\d`)
	stepLabel = regexp.MustCompile(`(?i)step[-_=]?(\d+)`)
	counter   = regexp.MustCompile(`(?i)(?:\b|_)(step|iter|iteration|epoch)\b['"]?[ :=#\[]{1,8}(\d+(?:\.\d+)?)`)
)

// stepIn reads the step in a checkpoint's name: the number labelled so, or else its only one.
func stepIn(checkpoint string) (step int, ok bool) {
	name := path.Base(checkpoint)
	numbers := stepLabel.FindAllStringSubmatch(name, -1)
	if numbers == nil {
		numbers = digits.FindAllStringSubmatch(name, -1)
	}
	if len(numbers) != 1 || timestamp.MatchString(name) {
		return 0, false
	}
	step, err := strconv.Atoi(numbers[0][1])
	return step, err == nil
}

// byNames compares each attempt's first checkpoint with the one that was restored between them.
func byNames(e Evidence, restored string) Finding {
	if e.SavedAgain != "" {
		return found(No, "attempt 2 then saved %s again", e.SavedAgain)
	}
	later := e.Checkpoints(2)
	if len(later) == 0 {
		return Finding{Answer: Unknown}
	}
	first, next := e.Checkpoints(1)[0], later[0]
	firstStep, firstOK := stepIn(first.Path)
	restoredStep, restoredOK := stepIn(restored)
	nextStep, nextOK := stepIn(next.Path)
	switch {
	case !firstOK || !restoredOK || !nextOK:
	case nextStep <= restoredStep:
		return found(No, "attempt 2 then saved %s, which is no further on", next.Path)
	// A job that starts again saves its first at about the same step as before, or a little later if the agent skips one.
	case e.sawAllBefore(next) && 2*nextStep >= 3*firstStep:
		return found(Yes, "attempt 2's first checkpoint was %s", next.Path)
	}
	return Finding{Answer: Unknown}
}

// series is the first two values that one kind of line counted.
type series struct {
	unit   string
	values []float64
}

// countersIn finds lines such as "step 120". A kind of line is its text up to the counter, without
// numbers, so that "resuming at step 120" is not taken for progress.
func countersIn(output string) map[string]series {
	counters := map[string]series{}
	for line := range strings.FieldsFuncSeq(output, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = line[:min(len(line), 1000)]
		for _, at := range counter.FindAllStringSubmatchIndex(line, -1) {
			kind := strings.Join(strings.Fields(number.ReplaceAllString(line[:at[3]], " ")), " ")
			value, _ := strconv.ParseFloat(line[at[4]:at[5]], 64) // The pattern admits only numbers.
			if s := counters[kind]; len(s.values) == 0 || (len(s.values) == 1 && value > s.values[0]) {
				counters[kind] = series{unit: strings.ToLower(line[at[2]:at[3]]), values: append(s.values, value)}
			}
		}
	}
	return counters
}

// byOutput sees where each attempt began to count. One counter that moved on outweighs others that
// did not: a step within an epoch starts again in any case.
func byOutput(first, second string) Finding {
	before, after := countersIn(first), countersIn(second)
	finding := Finding{Answer: Unknown}
	for _, kind := range slices.Sorted(maps.Keys(after)) {
		was, is := before[kind].values, after[kind].values
		switch {
		case len(was) == 0:
		case is[0] > was[0]:
			return found(Yes, "its output went on at %s %v, where attempt 1 began at %v", after[kind].unit, is[0], was[0])
		case len(was) == 2 && slices.Equal(was, is):
			finding = found(No, "its output began again at %s %v", after[kind].unit, is[0])
		}
	}
	return finding
}
