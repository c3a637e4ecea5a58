package replay_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/replay"
)

const tick = 10 * time.Minute

var (
	zones  = []string{"cheap-a", "fair-a", "fair-b"}
	prices = map[string]replay.Price{"cheap-a": {10, 90}, "fair-a": {15, 80}, "fair-b": {16, 80}}
)

// traceOf takes a string for each zone, with # for each ten minutes in which it has room.
func traceOf(t require.TestingT, rows ...string) replay.Trace {
	text := "offset_s," + strings.Join(zones[:len(rows)], ",")
	for i := range len(rows[0]) {
		text += fmt.Sprintf("\n%d", i*600)
		for _, row := range rows {
			text += map[byte]string{'#': ",1", '.': ",0"}[row[i]]
		}
	}
	trace, err := replay.ReadTrace(strings.NewReader(text))
	require.NoError(t, err)
	return trace
}

func up(hours int) string   { return strings.Repeat("#", 6*hours) }
func down(hours int) string { return strings.Repeat(".", 6*hours) }

func run(t require.TestingT, trace replay.Trace, work, deadline time.Duration) replay.Result {
	result, err := replay.Run(trace, prices, replay.Job{Work: work, Deadline: deadline, Restart: 12 * time.Minute, CheckpointGB: 50}, replay.ByDeadline)
	require.NoError(t, err)
	require.True(t, result.MetDeadline, "%+v", result)
	return result
}

func summary(result replay.Result) (lines []string) {
	for _, a := range result.Attempts {
		lines = append(lines, fmt.Sprint(a.Zone, " ", a.Capacity, " ", a.Outcome))
	}
	return lines
}

func TestWithSlackAJobWaitsForTheCheapest(t *testing.T) {
	result := run(t, traceOf(t, down(14)+up(26), up(40)), 10*time.Hour, 40*time.Hour)
	assert.Equal(t, []string{"cheap-a spot succeeded"}, summary(result))
	assert.InDelta(t, 102, result.CostUSD, 1e-6)
	assert.NotEmpty(t, result.Probes)
}

func TestWithLittleSlackItMovesOnceTheCheapestHasLasted(t *testing.T) {
	result := run(t, traceOf(t, down(2)+"#....."+up(21), up(24)), 22*time.Hour, 24*time.Hour)
	assert.Equal(t, []string{"fair-a spot moved", "cheap-a spot succeeded"}, summary(result))
	assert.Greater(t, result.Attempts[1].Start, (3 * time.Hour).Seconds())
	assert.True(t, slices.ContainsFunc(result.Probes, func(p replay.Probe) bool { return p.Granted }), "its looks are billed")
}

func TestAMoveThatWouldNotRepayItselfIsNotMade(t *testing.T) {
	result := run(t, traceOf(t, down(9)+up(2), up(11)), 9*time.Hour+30*time.Minute, 10*time.Hour+30*time.Minute)
	assert.Equal(t, []string{"fair-a spot succeeded"}, summary(result))
}

func TestOnDemandComesLateAndIsLeftAgain(t *testing.T) {
	result := run(t, traceOf(t, down(12)+up(18), down(30)), 20*time.Hour, 30*time.Hour)
	assert.Equal(t, []string{"fair-a on-demand moved", "cheap-a spot succeeded"}, summary(result))
	assert.Greater(t, result.Attempts[0].Start, (8*time.Hour + 30*time.Minute).Seconds())
}

const ticks = 60

func drawRows(t *rapid.T, label string) (rows []string) {
	for range zones {
		row := ""
		for len(row) < ticks {
			row += strings.Repeat(rapid.SampledFrom([]string{"#", "."}).Draw(t, label), rapid.IntRange(1, 20).Draw(t, label))
		}
		rows = append(rows, row[:ticks])
	}
	return rows
}

func seeded(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "25"))
}

func TestTheFutureChangesNoDecision(t *testing.T) {
	seeded(t)
	differed := false
	rapid.Check(t, func(t *rapid.T) {
		rows, other := drawRows(t, "trace"), drawRows(t, "future")
		cut, work := rapid.IntRange(1, ticks-1).Draw(t, "cut"), time.Duration(rapid.IntRange(20, ticks-2).Draw(t, "work"))*tick
		for i := range other {
			other[i] = rows[i][:cut] + other[i][cut:]
		}
		at := (time.Duration(cut) * tick).Seconds()
		past := func(result replay.Result) (facts []string) {
			for _, a := range result.Attempts {
				if a.Start < at {
					facts = append(facts, fmt.Sprint("start ", a.Zone, a.Capacity, a.Start))
				}
				if a.End < at {
					facts = append(facts, fmt.Sprint("end ", a.Outcome, a.End))
				}
			}
			for _, p := range result.Probes {
				if p.At < at {
					facts = append(facts, fmt.Sprint(p))
				}
			}
			return facts
		}
		first, second := run(t, traceOf(t, rows...), work, ticks*tick), run(t, traceOf(t, other...), work, ticks*tick)
		require.Equal(t, past(first), past(second))
		differed = differed || (len(past(first)) > 0 && first.CostUSD != second.CostUSD)
	})
	assert.True(t, differed, "the futures made a difference")
}

func TestEveryScheduleIsLegalAndInTime(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		trace, work := traceOf(t, drawRows(t, "trace")...), time.Duration(rapid.IntRange(60, ticks*600-720).Draw(t, "work"))*time.Second
		var done, free float64
		for _, a := range run(t, trace, work, ticks*tick).Attempts {
			require.GreaterOrEqual(t, a.Start, free)
			for at := a.Start; at < a.End && a.Capacity == placement.Spot; at += 60 {
				require.True(t, trace.Available(a.Zone, time.Duration(at)*time.Second))
			}
			require.Contains(t, []job.Outcome{job.OutcomeSucceeded, job.OutcomePreempted, job.OutcomeMoved}, a.Outcome)
			done, free = done+max(a.End-a.Start-720, 0), a.End
		}
		require.InDelta(t, work.Seconds(), done, 1e-6)
	})
}

func TestFilesAsSpreadsheetsWriteThem(t *testing.T) {
	want := traceOf(t, "#.", ".#")
	for _, text := range []string{
		"\ufeffoffset_s;cheap-a;fair-a;\r\n0;1;0;\r\n600,0;0;1;\r\n;;;\r\n",
		"# a note, with a comma\n\"t\"\tcheap-a\tfair-a\n0\tTRUE\tFALSE\n\n600\t 0\t 1",
	} {
		got, err := replay.ReadTrace(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	got, err := replay.ReadPrices(strings.NewReader("On-demand;Zone;Spot\n90,5;cheap-a;$10\n;fair-a;15"))
	require.NoError(t, err)
	assert.Equal(t, map[string]replay.Price{"cheap-a": {10, 90.5}, "fair-a": {15, 0}}, got)
}

func TestATraceThatCannotServeIsRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "no rows",
		"t cheap-a\n0 1":                         "between commas",
		"0,1\n600,1\n1200,1":                     "must be a header",
		"t,cheap-a\n0,1\n600,":                   `line 3: cheap-a has ""`,
		"t,cheap-a\n0,1\n0,1":                    "line 3: the time 0 is no later",
		"t,cheap-a\n0,1\n600,1,1":                "line 3 has 3 values",
		"t,cheap-a\n2025-10-03,1":                "seconds from the trace's start",
		"t,cheap-a\n0,1\n600,1":                  "the trace only from 0s to 20m",
		"t,cheap-a\n0,1\n600,1\n1200,1\n3600,1":  "gap between its rows at 1200 s and 3600 s",
		"t,other-a\n0,1\n1200,1\n2400,1\n3600,1": "the zone other-a, and the prices do not",
	} {
		trace, err := replay.ReadTrace(strings.NewReader(text))
		if err == nil {
			_, err = replay.Run(trace, prices, replay.Job{Work: time.Minute, Deadline: time.Hour}, replay.ByDeadline)
		}
		assert.ErrorContains(t, err, want, text)
	}
}
