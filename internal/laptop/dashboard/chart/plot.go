// Package chart draws the dashboard's charts as SVG, with go-analyze/charts. Shapes carry classes and no
// colours, so the page's style sheet themes them and no inline style is needed.
package chart

import (
	"html/template"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
)

// Chart is a drawing, and the parts of it that have something to say under the pointer.
type Chart struct {
	Width, Height int
	SVG           template.HTML
	Tips          []Tip
}

// Tip is a rectangle in the chart's pixels. Its text is not part of the SVG, and is the page's to escape.
type Tip struct {
	X, Y, Width, Height int
	Text                string
}

// area is a rectangle in the units of the axes.
type area struct{ left, right, bottom, top float64 }

// plot collects what goes between two axes. Each axis spans its ticks.
type plot struct {
	x, y   []chartdraw.Tick
	series []chartdraw.Series
	tips   []Tip
}

// shape is a series that draws on one area, once the library has scaled the axes.
type shape struct {
	chartdraw.ContinuousSeries
	area
	draw func(chartdraw.Renderer, chartdraw.Box)
}

func (s shape) Render(r chartdraw.Renderer, canvas chartdraw.Box, x, y chartdraw.Range, _ chartdraw.Style) {
	s.draw(r, chartdraw.Box{
		Left: canvas.Left + x.Translate(s.left), Right: canvas.Left + x.Translate(s.right),
		Top: canvas.Bottom - y.Translate(s.top), Bottom: canvas.Bottom - y.Translate(s.bottom),
	})
}

func class(name string) chartdraw.Style { return chartdraw.Style{ClassName: name} }

func (p *plot) add(a area, draw func(chartdraw.Renderer, chartdraw.Box)) {
	p.series = append(p.series, shape{area: a, draw: draw})
}

// box is never thinner than a pixel, so that nothing that happened is invisible.
func (p *plot) box(name string, a area) {
	p.add(a, func(r chartdraw.Renderer, b chartdraw.Box) {
		b.Right, b.Top = max(b.Right, b.Left+1), min(b.Top, b.Bottom-1)
		chartdraw.Draw.Box(r, b, class(name))
	})
}

func (p *plot) line(name string, xs, ys []float64) {
	p.series = append(p.series, chartdraw.ContinuousSeries{Style: class(name), XValues: xs, YValues: ys})
}

// tip is widened to what a pointer can hit. Later tips lie over earlier ones.
func (p *plot) tip(text string, a area, leastPixels int) {
	p.add(a, func(_ chartdraw.Renderer, b chartdraw.Box) {
		width, height := max(b.Width(), leastPixels), max(b.Height(), leastPixels)
		p.tips = append(p.tips, Tip{(b.Left + b.Right - width) / 2, (b.Top + b.Bottom - height) / 2, width, height, text})
	})
}

func (p *plot) ruleRows() {
	for _, tick := range p.y {
		p.line("grid", []float64{p.x[0].Value, p.x[len(p.x)-1].Value}, []float64{tick.Value, tick.Value})
	}
}

func (p *plot) render(width, height int) (Chart, error) {
	axis, hidden := class("axis"), chartdraw.Hidden()
	axis.FontSize = 9 // Points. The style sheet draws the labels at the size that this measures.
	background := class("blank")
	background.Padding = chartdraw.Box{Top: 6, Left: 4, Right: 8, Bottom: 4, IsSet: true}
	var svg strings.Builder
	err := chartdraw.Chart{
		Width: width, Height: height, Background: background, Canvas: class("blank"), Series: p.series,
		XAxis: chartdraw.XAxis{Style: axis, Ticks: p.x, GridMajorStyle: hidden, GridMinorStyle: hidden},
		YAxis: chartdraw.YAxis{
			Style: axis, Ticks: p.y, GridMajorStyle: hidden, GridMinorStyle: hidden, Zero: chartdraw.GridLine{Style: hidden},
			AxisType: chartdraw.YAxisSecondary, // The library's name for the left.
		},
		YAxisSecondary: chartdraw.HideYAxis(),
	}.Render(chartdraw.SVG, &svg)
	// The library escapes the labels, which a test holds it to.
	return Chart{width, height, template.HTML(svg.String()), p.tips}, err
}
