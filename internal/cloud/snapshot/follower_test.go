package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyANodeThatRanOnShowsThatItHasNoPartInCheckpoints(t *testing.T) {
	first, second := ask{Checkpoint: Checkpoint{Path: "step-1"}}, ask{Checkpoint: Checkpoint{Path: "step-2"}}
	for name, c := range map[string]struct{ stoppedAtFirst, stoppedAtSecond, known bool }{
		"it runs through both":          {false, false, true},
		"it is stopped after the first": {false, true, true},
		"it is stopped before both":     {true, true, false},
	} {
		f := follower{Saver: &Saver{ended: c.stoppedAtFirst}}
		assert.False(t, f.noteLack(first), name)
		f.ended = c.stoppedAtSecond
		assert.Equal(t, c.known, f.noteLack(second), name)
	}
}
