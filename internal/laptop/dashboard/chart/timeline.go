package chart

import (
	"slices"
	"time"

	"github.com/go-analyze/charts/chartdraw"
)

// Row is one line of a timeline. Later spans lie over earlier ones.
type Row struct {
	Label  string
	Spans  []Span
	Events []Event
}

// Span is a stretch of time, drawn as a bar.
type Span struct {
	Class    string
	From, To time.Time
	Tip      string
}

// Event is a moment, drawn as a symbol.
type Event struct {
	Class  string
	Symbol Symbol
	At     time.Time
	Tip    string
}

// Symbol is an outline, in pixels from its middle. Events differ by it as well as by colour.
type Symbol [][2]int

// The symbols.
var (
	Diamond = Symbol{{0, -6}, {6, 0}, {0, 6}, {-6, 0}}
	Bolt    = Symbol{{3, -13}, {-6, 2}, {-1, 2}, {-3, 13}, {6, -3}, {1, -3}}
	speck   = Symbol{{0, -3}, {3, 0}, {0, 3}, {-3, 0}}
)

// Timeline draws rows from the top down. At least one must have a span.
func Timeline(width int, rows []Row) (Chart, error) {
	const rowPixels, axisPixels, halfBar = 36, 36, 0.27
	var moments []time.Time
	for _, row := range rows {
		for _, span := range row.Spans {
			moments = append(moments, span.From, span.To)
		}
		for _, event := range row.Events {
			moments = append(moments, event.At)
		}
	}
	height := float64(len(rows))
	p := plot{
		x: timeTicks(slices.MinFunc(moments, time.Time.Compare), slices.MaxFunc(moments, time.Time.Compare), width),
		y: []chartdraw.Tick{{Value: 0}, {Value: height}},
	}
	for _, tick := range p.x[1 : len(p.x)-1] {
		p.line("grid", []float64{tick.Value, tick.Value}, []float64{0, height})
	}
	for i, row := range rows {
		middle := height - float64(i) - 0.5
		p.y = append(p.y, chartdraw.Tick{Value: middle, Label: row.Label})
		for _, span := range row.Spans {
			bar := area{seconds(span.From), seconds(span.To), middle - halfBar, middle + halfBar}
			p.box(span.Class, bar)
			p.tip(span.Tip, bar, 4)
		}
		for _, event := range row.Events {
			point := area{seconds(event.At), seconds(event.At), middle, middle}
			p.add(point, event.draw)
			p.tip(event.Tip, point, 16)
		}
	}
	return p.render(width, len(rows)*rowPixels+axisPixels)
}

func (e Event) draw(r chartdraw.Renderer, at chartdraw.Box) {
	defer r.ResetStyle()
	r.SetClassName(e.Class)
	r.MoveTo(at.Left+e.Symbol[0][0], at.Top+e.Symbol[0][1])
	for _, corner := range e.Symbol[1:] {
		r.LineTo(at.Left+corner[0], at.Top+corner[1])
	}
	r.Close()
	r.FillStroke()
}
