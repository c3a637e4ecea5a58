package spec

import (
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
)

// Idle is the idle key: how long a job's GPUs may do nothing. Zero means that the key is absent, and DefaultIdle holds.
type Idle Duration

// IdleNever means that the job is never stopped for doing nothing.
const IdleNever Idle = -1

// DefaultIdle is how long a job without the key may do nothing at all: no GPU, next to no CPU, disk or network, and no output.
const DefaultIdle = time.Hour

const never = "never"

func (i Idle) String() string {
	if i == IdleNever {
		return never
	}
	return Duration(i).String()
}

// MarshalText writes the form that a job file uses.
func (i Idle) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads a duration, or never.
func (i *Idle) UnmarshalText(text []byte) error {
	if isNever(string(text)) {
		*i = IdleNever
		return nil
	}
	return (*Duration)(i).UnmarshalText(text)
}

func isNever(text string) bool { return strings.EqualFold(strings.TrimSpace(text), never) }

func (d *decoder) idle(n *node) {
	text, ok := d.text(n)
	var period Duration
	switch {
	case !ok:
	case isNever(text):
		d.job.Idle = IdleNever
	case period.UnmarshalText([]byte(text)) != nil || period == 0:
		d.fail(n, "%q is neither a duration, such as 20m, nor never", text)
	default:
		d.job.Idle = Idle(d.period(n))
	}
}

func (d *decoder) checkIdle() {
	if d.job.Idle > 0 && !slices.ContainsFunc(d.job.WithDefaults().GPU, func(g GPU) bool { return g.Model != placement.NoGPU }) {
		d.fail(d.at["idle"], "idle: it watches the GPUs, and this job has none; without the key, it is stopped after an hour of doing nothing")
	}
}
