package dashboard

import (
	"cmp"
	"time"
)

// freshness is how far a page can be trusted. The script says "Live" only for as long as LiveFor lasts.
type freshness struct {
	// LiveFor is the time until some part of the page grows old. It is zero if one has, is not known, or cannot be read.
	LiveFor time.Duration
	// OldSince is when the oldest of the old parts was read, if there is one.
	OldSince time.Time
	// Cause is why the cloud cannot be read, if it cannot.
	Cause string
}

func freshnessOf(parts ...health) freshness {
	f := freshness{LiveFor: time.Hour}
	for _, part := range parts {
		f.LiveFor = min(f.LiveFor, part.liveFor())
		if part.err != nil {
			f.Cause = cmp.Or(f.Cause, part.err.Error())
		}
		if part.old() && (f.OldSince.IsZero() || part.at.Before(f.OldSince)) {
			f.OldSince = part.at
		}
	}
	return f
}

// health is how a reading stands.
type health struct {
	// at is when the read of the value began: one that outlasts an outage has parts from before it.
	at         time.Time
	freshUntil time.Time
	err        error
}

func (h health) known() bool { return !h.at.IsZero() }

func (h health) liveFor() time.Duration {
	if h.err != nil {
		return 0
	}
	return max(time.Until(h.freshUntil), 0)
}

// old means that there is a value, which may no longer be true.
func (h health) old() bool { return h.known() && h.liveFor() == 0 }
