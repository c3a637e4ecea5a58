package spec

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Retain is how long a finished job's data is kept. Zero leaves that to the deployment.
type Retain time.Duration

const (
	// RetainForever keeps everything, even a succeeded job's earlier snapshots.
	RetainForever = Retain(math.MaxInt64)

	day       = 24 * time.Hour
	maxRetain = 3650 * day
)

var retainPattern = regexp.MustCompile(`^(forever|([\d.]+ *[dhmsDHMS] *)+)$`)

// monthsPattern finds an M that no hours before it and no seconds after it show to be minutes.
var monthsPattern = regexp.MustCompile(`^[^hH]*[\d.]\s*M[^sS]*$`)

// RefuseMonths is for a time that decides what is deleted. A Duration reads 6M as minutes, which would take data months early.
func RefuseMonths(text string) error {
	if monthsPattern.MatchString(text) {
		return fmt.Errorf("%q could mean months or minutes; write months as days, such as 180d, and minutes with a small m", text)
	}
	return nil
}

func (r Retain) String() string {
	switch period := time.Duration(r); {
	case r == RetainForever:
		return "forever"
	case period >= day && period%day == 0:
		return fmt.Sprintf("%dd", period/day)
	default:
		return Duration(r).String()
	}
}

// MarshalText writes the form that a job file uses.
func (r Retain) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a duration, or forever.
func (r *Retain) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "forever") {
		*r = RetainForever
		return nil
	}
	if err := RefuseMonths(string(text)); err != nil {
		return err
	}
	var period Duration
	if period.UnmarshalText(text) != nil || period < Duration(time.Second) || period > Duration(maxRetain) {
		return fmt.Errorf("%q is no time to keep data for; give from 1s to 3650d, such as 30d, or forever", text)
	}
	*r = Retain(period)
	return nil
}

func (d *decoder) retain(n *node) { d.unmarshal(n, &d.job.Retain) }
