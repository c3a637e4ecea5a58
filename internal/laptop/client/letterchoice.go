package client

import (
	"fmt"
	"slices"

	"mayfly.dev/mayfly/internal/laptop/badinput"
)

// UnknownLetter is the ID of a dead letter that was named and is not there.
type UnknownLetter string

func (id UnknownLetter) Error() string {
	return fmt.Sprintf("Pub/Sub returns no dead letter %q, so nothing was done", string(id))
}

// NamedLetters returns the letters with these IDs or, given no ID, all of them.
func NamedLetters(letters []Letter, ids []string) ([]Letter, error) {
	for _, id := range ids {
		if !slices.ContainsFunc(letters, func(l Letter) bool { return l.ID == id }) {
			return nil, UnknownLetter(id)
		}
	}
	unnamed := func(l Letter) bool { return len(ids) > 0 && !slices.Contains(ids, l.ID) }
	return slices.DeleteFunc(append([]Letter{}, letters...), unnamed), nil
}

// ReplayableLetters is NamedLetters for a replay. A letter that needs caution is taken only if it is named,
// and one that cannot be replayed never is. The notes say what was left, and why.
func ReplayableLetters(letters []Letter, ids []string) (chosen []Letter, notes []string, err error) {
	letters, err = NamedLetters(letters, ids)
	if err != nil {
		return nil, nil, err
	}
	named := len(ids) > 0
	chosen = []Letter{}
	for _, l := range letters {
		switch {
		case l.Refusal != "" && named:
			return nil, nil, badinput.Errorf("%s cannot be replayed, as %s; nothing was done", l.ID, l.Refusal)
		case l.Refusal != "":
			notes = append(notes, fmt.Sprintf("Left %s, as %s.", l.ID, l.Refusal))
		case l.Caution != "" && !named:
			notes = append(notes, fmt.Sprintf("Left %s, as %s. Name it to replay it.", l.ID, l.Caution))
		default:
			chosen = append(chosen, l)
		}
	}
	return chosen, notes, nil
}
