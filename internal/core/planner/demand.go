package planner

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/table"
)

// Demand is how many GPUs were wanted, and for how long. The order does not matter to any plan.
type Demand []Level

// Level is a stretch of one demand.
type Level struct{ GPUs, Hours float64 }

// Hours is the whole period.
func (d Demand) Hours() (hours float64) {
	for _, l := range d {
		hours += l.Hours
	}
	return hours
}

// Peak is the most that was wanted at once.
func (d Demand) Peak() (gpus float64) {
	for _, l := range d {
		gpus = max(gpus, l.GPUs)
	}
	return gpus
}

// Span is some GPUs in use. Spans may overlap.
type Span struct {
	From, To time.Time
	GPUs     float64
}

// Overlay adds up what of some spans lies within a period.
func Overlay(spans []Span, from, to time.Time) (d Demand) {
	type change struct {
		at   time.Time
		gpus float64
	}
	changes := []change{{at: to}}
	for _, s := range spans {
		changes = append(changes, change{s.From, s.GPUs}, change{s.To, -s.GPUs})
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	var gpus float64
	for _, c := range changes {
		if c.at.After(from) && !c.at.After(to) {
			d, from = append(d, Level{math.Round(gpus*1e6) / 1e6, c.at.Sub(from).Hours()}), c.at
		}
		gpus += c.gpus
	}
	return d
}

var (
	gpusColumn = regexp.MustCompile(`(?i)gpus?\b|^demand$`)
	timeColumn = regexp.MustCompile(`(?i)time|date|day|hour|start|from`)
	endColumn  = regexp.MustCompile(`(?i)^(end|to$|until|finish|stop)`)
	clockCell  = regexp.MustCompile(`(?i)^\d\d?(:\d\d|\s*[ap]m)`)
	// thousands could be 1500 or 1.5.
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
)

type columns struct {
	gpus     int
	from, to []int
}

func columnsOf(header []string) (c columns, found bool) {
	c.gpus = slices.IndexFunc(header, gpusColumn.MatchString)
	for i, name := range header {
		if endColumn.MatchString(name) {
			c.to = append(c.to, i)
		} else if timeColumn.MatchString(name) && !gpusColumn.MatchString(name) {
			c.from = append(c.from, i)
		}
	}
	return c, c.gpus >= 0 && len(c.from) > 0
}

// joinClock returns which of some columns has the date, and adds to its cells the time of day if another has that.
func joinClock(header []string, rows []table.Row, among []int) int {
	isClock := func(i int) bool {
		return clockCell.MatchString(rows[0].Cells[i]) || strings.EqualFold(header[i], "hour")
	}
	dates := slices.DeleteFunc(slices.Clone(among), isClock)
	clock := slices.IndexFunc(among, isClock)
	if len(dates) == 0 || clock < 0 {
		return among[0]
	}
	for _, r := range rows {
		text := r.Cells[among[clock]]
		if _, err := strconv.Atoi(text); err == nil {
			text += ":00"
		}
		r.Cells[dates[0]] += " " + text
	}
	return dates[0]
}

// ReadDemand reads the columns time and gpus, where a row holds until the next; or start, end and gpus, where rows add up.
func ReadDemand(source io.Reader, order DateOrder) (Demand, error) {
	header, rows, err := table.Read(source, func(cells []string) bool {
		_, found := columnsOf(cells)
		return found
	})
	if header == nil && errors.Is(err, table.ErrNoRows) {
		err = errors.New("no line names the columns time and gpus, or start, end and gpus")
	}
	if err != nil {
		return nil, err
	}
	c, _ := columnsOf(header)
	ends := []int{joinClock(header, rows, c.from)}
	if c.to != nil {
		ends = append(ends, joinClock(header, rows, c.to))
	}
	times, err := readTimes(rows, ends, order)
	if err != nil {
		return nil, err
	}
	spans := make([]Span, len(rows))
	for i, r := range rows {
		spans[i].From, spans[i].To = times[i][0], times[i][len(times[i])-1]
		switch spans[i].GPUs, err = r.Number(c.gpus); {
		case err != nil:
			return nil, err
		case thousands.MatchString(r.Cells[c.gpus]):
			return nil, fmt.Errorf("line %d: %q could mean thousands or a fraction; write it like 1500 or 1.5", r.Line, r.Cells[c.gpus])
		case spans[i].To.Before(spans[i].From):
			return nil, fmt.Errorf("line %d ends before it starts", r.Line)
		}
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return a.From.Compare(b.From) })
	if c.to == nil {
		if err := chain(spans); err != nil {
			return nil, err
		}
	}
	d := Overlay(spans, spans[0].From, slices.MaxFunc(spans, func(a, b Span) int { return a.To.Compare(b.To) }).To)
	if len(d) == 0 {
		return nil, errors.New("its rows cover no time")
	}
	return d, nil
}

// chain ends each span where the next begins. The last is as long as the one before.
func chain(spans []Span) error {
	if len(spans) < 2 {
		return errors.New("it has one row, which does not show how long a row holds")
	}
	for i := range spans[1:] {
		if spans[i].To = spans[i+1].From; spans[i].To.Equal(spans[i].From) {
			return fmt.Errorf("two rows are for %s; add them up, or give each a start and an end", spans[i].From.Format(time.DateTime))
		}
	}
	last, before := &spans[len(spans)-1], spans[len(spans)-2]
	last.To = last.From.Add(before.To.Sub(before.From))
	return nil
}
