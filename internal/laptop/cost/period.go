package cost

import (
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/laptop/badinput"
)

// Period runs from From to just before To. A zero time leaves that end open.
type Period struct{ From, To time.Time }

// ParsePeriod reads a month, or a first and a last day, in UTC. Any of them may be empty.
func ParsePeriod(month, firstDay, lastDay string, now time.Time) (Period, error) {
	if month != "" {
		if firstDay != "" || lastDay != "" {
			return Period{}, badinput.Errorf("--month cannot be combined with --from or --to")
		}
		from, err := parseMonth(month, now)
		return Period{from, from.AddDate(0, 1, 0)}, err
	}
	from, err := parseDay("--from", firstDay)
	if err != nil || lastDay == "" {
		return Period{From: from}, err
	}
	last, err := parseDay("--to", lastDay)
	if err == nil && last.Before(from) {
		err = badinput.Errorf("--to %s is before --from %s", lastDay, firstDay)
	}
	return Period{from, last.AddDate(0, 0, 1)}, err
}

func parseMonth(text string, now time.Time) (time.Time, error) {
	if ago := slices.Index([]string{"this", "last"}, strings.ToLower(text)); ago >= 0 {
		year, month, _ := now.UTC().Date()
		return time.Date(year, month-time.Month(ago), 1, 0, 0, 0, 0, time.UTC), nil
	}
	month, err := time.Parse("2006-1", text)
	if err != nil {
		return month, badinput.Errorf("--month: %q is not a month; write it like %s, or this or last", text, now.UTC().Format("2006-01"))
	}
	return month, nil
}

func parseDay(flag, text string) (time.Time, error) {
	day, err := time.Parse("2006-1-2", text)
	if err != nil && text != "" {
		return day, badinput.Errorf("%s: %q is not a day; write the year, the month and the day, like 2026-03-01", flag, text)
	}
	return day, nil
}
