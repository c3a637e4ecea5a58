package chart

import (
	"math"
	"time"

	"github.com/go-analyze/charts/chartdraw"
)

const (
	day = 24 * time.Hour
	// labelPixels is the room for one label on the horizontal axis.
	labelPixels = 100
)

var timeSteps = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// timeTicks falls on round moments of local time, between two ends that have no label.
func timeTicks(from, to time.Time, width int) []chartdraw.Tick {
	if to.Sub(from) < time.Second {
		to = from.Add(time.Second)
	}
	least := to.Sub(from) / time.Duration(max(width/labelPixels, 3))
	step := least.Truncate(day) + day
	for _, round := range timeSteps {
		if round >= least {
			step = round
			break
		}
	}
	layout := "15:04"
	switch {
	case step < time.Minute:
		layout = time.TimeOnly
	case step >= day:
		layout = "2 Jan"
	case to.Sub(from) > day:
		layout = "Mon 15:04"
	}
	_, offset := from.Local().Zone()
	shift := time.Duration(offset) * time.Second
	ticks := []chartdraw.Tick{{Value: seconds(from)}}
	for at := from.Add(shift).Truncate(step).Add(step - shift); at.Before(to); at = at.Add(step) {
		ticks = append(ticks, chartdraw.Tick{Value: seconds(at), Label: at.Local().Format(layout)})
	}
	return append(ticks, chartdraw.Tick{Value: seconds(to)})
}

// valueTicks goes from zero to at least most, in round steps.
func valueTicks(most float64, format func(float64) string) []chartdraw.Tick {
	const steps = 5
	if most <= 0 {
		most = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(most/steps)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor*steps >= most {
			step *= factor
			break
		}
	}
	var ticks []chartdraw.Tick
	for i := range int(math.Ceil(most/step)) + 1 {
		ticks = append(ticks, chartdraw.Tick{Value: float64(i) * step, Label: format(float64(i) * step)})
	}
	return ticks
}
