package job

import (
	"cmp"
	"time"
)

// An agent cannot write while Storage is down, and then neither can the controller. So an agent is given up only after
// several looks, some time apart, have each found nothing new and saved that finding: Storage worked, and the agent did not use it.

const (
	looksToGiveUp = 4
	// lookSpacing lets an agent's write come back from its longest pause between two tries.
	lookSpacing = 30 * time.Second
	// longestLookGap is several sweeps. After a longer gap Storage may have been down, so the count starts again.
	longestLookGap = 5 * time.Minute
)

// Silence counts the looks that have found no new word from an agent that is late.
type Silence struct {
	// Since is when the agent was last heard or, if it never was, when its VM started.
	Since    time.Time `json:"since"`
	Looks    int       `json:"looks"`
	LookedAt time.Time `json:"looked_at"`
}

// silentTooLong notes that a look has found nothing newer than since, and reports whether the agent is to be given up.
func (d *decider) silentTooLong(l *Launch, since time.Time, limit time.Duration) bool {
	// A handler can stand still for minutes after its reads.
	lookedAt := cmp.Or(d.seen.BeganAt, d.now)
	silent := lookedAt.Sub(since)
	// The count begins halfway, so that without an outage it is complete at the limit.
	if silent <= limit/2 {
		l.Silence = Silence{}
		return false
	}
	switch gap := lookedAt.Sub(l.Silence.LookedAt); {
	case !l.Silence.Since.Equal(since) || gap > longestLookGap:
		l.Silence = Silence{Since: since, Looks: 1, LookedAt: lookedAt}
	case gap >= min(lookSpacing, limit/2):
		l.Silence.Looks++
		l.Silence.LookedAt = lookedAt
	}
	return silent > limit && l.Silence.Looks >= looksToGiveUp
}
