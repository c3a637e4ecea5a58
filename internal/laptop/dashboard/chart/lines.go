package chart

import (
	"fmt"
	"time"

	"github.com/go-analyze/charts/chartdraw"
)

// Line is a series of readings in order of time.
type Line struct {
	Class  string
	Points []Point
}

// Point is a reading. One without a value breaks its line, as a missing reading is not a zero.
type Point struct {
	At    time.Time
	Value *float64
}

// column sums up the readings in a strip of the chart, for its tip.
type column struct {
	count       int
	at          time.Time
	least, most float64
}

// Lines draws readings between two moments. The axis reaches at least floor.
func Lines(width int, from, to time.Time, lines []Line, floor float64, format func(float64) string) (Chart, error) {
	const height, columnPixels = 170, 12
	p, most := plot{x: timeTicks(from, to, width)}, floor
	columns := make([]column, width/columnPixels)
	left := seconds(from)
	strip := (p.x[len(p.x)-1].Value - left) / float64(len(columns))
	for _, line := range lines {
		for _, point := range line.Points {
			if point.Value != nil {
				most = max(most, *point.Value)
				columns[min(max(int((seconds(point.At)-left)/strip), 0), len(columns)-1)].add(point)
			}
		}
	}
	p.y = valueTicks(most, format)
	p.ruleRows()
	for _, line := range lines {
		p.brokenLine(line)
	}
	for i, c := range columns {
		if c.count > 0 {
			p.tip(c.text(format), area{left + float64(i)*strip, left + float64(i+1)*strip, 0, p.y[len(p.y)-1].Value}, 1)
		}
	}
	return p.render(width, height)
}

func (c *column) add(point Point) {
	if c.count++; c.count == 1 {
		c.at, c.least, c.most = point.At, *point.Value, *point.Value
	}
	c.least, c.most = min(c.least, *point.Value), max(c.most, *point.Value)
}

func (c *column) text(format func(float64) string) string {
	text := fmt.Sprintf("%s\n%s", c.at.Local().Format("2 Jan 15:04:05"), format(c.least))
	if most := format(c.most); most != format(c.least) {
		text += " to " + most
	}
	return text
}

func (p *plot) brokenLine(line Line) {
	var xs, ys []float64
	flush := func() {
		if len(xs) == 1 {
			p.add(area{xs[0], xs[0], ys[0], ys[0]}, func(r chartdraw.Renderer, at chartdraw.Box) {
				Event{Class: "dot " + line.Class, Symbol: speck}.draw(r, at)
			})
		} else if len(xs) > 1 {
			p.line("line "+line.Class, xs, ys)
		}
		xs, ys = nil, nil
	}
	for _, point := range line.Points {
		if point.Value == nil {
			flush()
		} else {
			xs, ys = append(xs, seconds(point.At)), append(ys, *point.Value)
		}
	}
	flush()
}
