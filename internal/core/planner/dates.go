package planner

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/table"
)

// DateOrder says how to read 05/01/2026. Without one, a file must allow only one reading.
type DateOrder string

// The orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

var (
	plainDates   = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2 2006", "January 2 2006"}
	orderedDates = map[DateOrder][]string{
		DayFirst:   {"2/1/2006", "2.1.2006", "2-1-2006", "2/1/06", "2.1.06"},
		MonthFirst: {"1/2/2006", "1-2-2006", "1/2/06"},
	}
	clocks = []string{"", "T15:04:05Z07:00", " 15:04:05", " 15:04", "T15:04:05", "T15:04", "T15:04Z07:00", " 15:04:05Z07:00", " 15:04:05 -0700", " 3:04 PM", " 3:04:05 PM", " 3 PM"}
)

// timeReader remembers the layout that last fitted, as a file seldom has two.
type timeReader struct {
	order  DateOrder
	layout string
}

// read takes a time without a zone for UTC.
func (r *timeReader) read(text string) (time.Time, bool) {
	text = strings.TrimSuffix(strings.Join(strings.Fields(strings.ToUpper(strings.ReplaceAll(text, ", ", " "))), " "), " UTC")
	if t, err := time.Parse(r.layout, text); err == nil && text != "" {
		return t.UTC(), true
	}
	for _, dates := range [][]string{plainDates, orderedDates[r.order]} {
		for _, date := range dates {
			for _, clock := range clocks {
				if t, err := time.Parse(date+clock, text); err == nil {
					r.layout = date + clock
					return t.UTC(), true
				}
			}
		}
	}
	return time.Time{}, false
}

// readTimes returns some columns of each row.
func readTimes(rows []table.Row, columns []int, order DateOrder) ([][]time.Time, error) {
	if order != "" {
		return readTimesAs(rows, columns, order)
	}
	dayFirst, dayErr := readTimesAs(rows, columns, DayFirst)
	monthFirst, monthErr := readTimesAs(rows, columns, MonthFirst)
	switch {
	case len(monthFirst) > len(dayFirst):
		return monthFirst, monthErr
	case len(monthFirst) < len(rows) || reflect.DeepEqual(dayFirst, monthFirst):
		return dayFirst, dayErr
	default:
		return nil, fmt.Errorf("dates such as %q on line %d could have the day or the month first; add --dates dmy or --dates mdy", rows[0].Cells[columns[0]], rows[0].Line)
	}
}

// readTimesAs returns the rows before the first that it cannot read.
func readTimesAs(rows []table.Row, columns []int, order DateOrder) (times [][]time.Time, _ error) {
	reader := timeReader{order: order}
	for _, r := range rows {
		var own []time.Time
		for _, column := range columns {
			t, ok := reader.read(r.Cells[column])
			if !ok {
				return times, fmt.Errorf("line %d: %q is not a time; write it like 2026-01-31 14:00", r.Line, r.Cells[column])
			}
			own = append(own, t)
		}
		times = append(times, own)
	}
	return times, nil
}
