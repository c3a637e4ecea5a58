// Package replay runs job.Decide against a record of Spot availability. The trace stays on this side:
// Decide hears only what Compute and an agent would tell it.
package replay

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/core/table"
)

// Trace says when Spot VMs could be had.
type Trace struct {
	Zones []string
	// Samples end with one in which nothing is available, where the trace ends.
	Samples []Sample
}

// Sample holds from its time until the next one's.
type Sample struct {
	At time.Duration
	// Available follows the order of the zones.
	Available []bool
}

var (
	zonePattern = regexp.MustCompile(`^[\w.-]+-[\w.]+$`)
	truths      = map[string]bool{"1": true, "1.0": true, "true": true, "0": false, "0.0": false, "false": false}
)

// ReadTrace reads a column of seconds, and a column of 1 or 0 for each zone.
func ReadTrace(source io.Reader) (Trace, error) {
	header, rows, err := table.Read(source, nil)
	if err != nil {
		return Trace{}, err
	}
	t := Trace{Zones: header[1:]}
	for i, zone := range t.Zones {
		if !zonePattern.MatchString(zone) || slices.Contains(t.Zones[:i], zone) {
			return t, fmt.Errorf("the column %q is repeated, or is not a zone such as us-central1-a; the first line must be a header", zone)
		}
	}
	for _, r := range rows {
		seconds, err := r.Number(0)
		if err != nil {
			return t, fmt.Errorf("%w; the first column holds seconds from the trace's start", err)
		}
		sample := Sample{At: time.Duration(seconds * float64(time.Second))}
		if len(t.Samples) > 0 && sample.At <= t.Samples[len(t.Samples)-1].At {
			return t, fmt.Errorf("line %d: the time %s is no later than the one above it", r.Line, r.Cells[0])
		}
		for i, cell := range r.Cells[1:] {
			available, known := truths[strings.ToLower(cell)]
			if !known {
				return t, fmt.Errorf("line %d: %s has %q, where 1 or 0 belongs", r.Line, t.Zones[i], cell)
			}
			sample.Available = append(sample.Available, available)
		}
		t.Samples = append(t.Samples, sample)
	}
	if len(t.Samples) < 2 {
		return t, errors.New("it has one row, which does not show how long a row holds")
	}
	t.Samples = append(t.Samples, Sample{At: t.Samples[len(t.Samples)-1].At + t.step(), Available: make([]bool, len(t.Zones))})
	return t, nil
}

// after returns the index of the first sample that is later than a time.
func (t Trace) after(at time.Duration) int {
	return sort.Search(len(t.Samples), func(i int) bool { return t.Samples[i].At > at })
}

// Available reports whether a zone had Spot VMs at a time.
func (t Trace) Available(zone string, at time.Duration) bool {
	i := t.after(at) - 1
	return i >= 0 && t.Samples[i].Available[slices.Index(t.Zones, zone)]
}

func (t Trace) nextChange(at time.Duration) (time.Duration, bool) {
	if i := t.after(at); i < len(t.Samples) {
		return t.Samples[i].At, true
	}
	return 0, false
}

// step is the usual time between two samples.
func (t Trace) step() time.Duration {
	var steps []time.Duration
	for i := 1; i < len(t.Samples); i++ {
		steps = append(steps, t.Samples[i].At-t.Samples[i-1].At)
	}
	slices.Sort(steps)
	return steps[(len(steps)-1)/2]
}

// covers refuses a period of which the trace says nothing in part, as any guess would be part of the result.
func (t Trace) covers(from, until time.Duration) error {
	step, end := t.step(), t.Samples[len(t.Samples)-1].At
	if first := t.Samples[0].At; from < first || until > end {
		return fmt.Errorf("the job lasts from %s to %s, and the trace only from %s to %s; change the start or the deadline",
			spec.Duration(from), spec.Duration(until), spec.Duration(first), spec.Duration(end))
	}
	for i := 1; i < len(t.Samples); i++ {
		if before, after := t.Samples[i-1].At, t.Samples[i].At; after-before > step*3/2 && before+step < until && after > from {
			return fmt.Errorf("the trace has a gap between its rows at %.0f s and %.0f s; fill it, or choose a start and a deadline that avoid it", before.Seconds(), after.Seconds())
		}
	}
	return nil
}

// Price is a zone's, in USD an hour. Zero means that it is not sold that way.
type Price struct{ Spot, OnDemand float64 }

// ReadPrices reads the columns zone, spot_usd_hour and on_demand_usd_hour, in any order.
func ReadPrices(source io.Reader) (map[string]Price, error) {
	header, rows, err := table.Read(source, nil)
	if err != nil {
		return nil, err
	}
	column := func(word string) int {
		return slices.IndexFunc(header, func(name string) bool { return strings.Contains(strings.ToLower(name), word) })
	}
	zone, spot, onDemand := column("zone"), column("spot"), column("demand")
	if min(zone, spot, onDemand) < 0 {
		return nil, fmt.Errorf("its header is %q, and should name zone, spot_usd_hour and on_demand_usd_hour", strings.Join(header, ","))
	}
	prices := map[string]Price{}
	for _, r := range rows {
		var price Price
		if price.Spot, err = r.Number(spot); err == nil && r.Cells[onDemand] != "" {
			price.OnDemand, err = r.Number(onDemand)
		}
		if _, repeated := prices[r.Cells[zone]]; repeated {
			err = fmt.Errorf("line %d: %s has a price already", r.Line, r.Cells[zone])
		}
		if err != nil {
			return nil, err
		}
		prices[r.Cells[zone]] = price
	}
	return prices, nil
}
