package chart

import "github.com/go-analyze/charts/chartdraw"

// Bar is one column, of parts stacked from the bottom.
type Bar struct {
	Label, Tip string
	Parts      []Part
}

// Part is a share of a bar.
type Part struct {
	Class string
	Value float64
}

// Bars draws stacked columns, and labels as many as fit, counting back from the last. The axis reaches at least floor.
func Bars(width int, bars []Bar, floor float64, format func(float64) string) (Chart, error) {
	const height, gap = 240, 0.14
	p := plot{x: []chartdraw.Tick{{Value: 0}}}
	most, every := floor, len(bars)*labelPixels*3/4/width+1
	for i, bar := range bars {
		total := 0.0
		for _, part := range bar.Parts {
			total += part.Value
		}
		if most = max(most, total); (len(bars)-1-i)%every == 0 {
			p.x = append(p.x, chartdraw.Tick{Value: float64(i) + 0.5, Label: bar.Label})
		}
	}
	p.x, p.y = append(p.x, chartdraw.Tick{Value: float64(len(bars))}), valueTicks(most, format)
	p.ruleRows()
	for i, bar := range bars {
		left, bottom := float64(i), 0.0
		for _, part := range bar.Parts {
			if part.Value > 0 {
				p.box(part.Class, area{left + gap, left + 1 - gap, bottom, bottom + part.Value})
				bottom += part.Value
			}
		}
		p.tip(bar.Tip, area{left, left + 1, 0, p.y[len(p.y)-1].Value}, 1)
	}
	return p.render(width, height)
}
