package chart

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLabelsStayText(t *testing.T) {
	now := time.Now()
	drawn, err := Timeline(800, []Row{{Label: "<b>row</b>", Spans: []Span{{Class: "working", From: now, To: now.Add(time.Hour), Tip: "a tip"}}}})
	require.NoError(t, err)
	assert.Contains(t, drawn.SVG, "&lt;b&gt;row")
	assert.NotContains(t, drawn.SVG, "a tip")
	assert.NotContains(t, drawn.SVG, "style=", "the page's policy forbids it")
}

func TestABarsTipLiesOverIt(t *testing.T) {
	drawn, err := Bars(400, []Bar{{Tip: "left", Parts: []Part{{"a", 1}}}, {Tip: "right"}}, 1, func(float64) string { return "$1" })
	require.NoError(t, err)
	require.Len(t, drawn.Tips, 2)
	left, right := drawn.Tips[0], drawn.Tips[1]
	assert.Equal(t, "left", left.Text)
	assert.InDelta(t, left.X+left.Width, right.X, 1)
	assert.InDelta(t, 400, right.X+right.Width, 20)
}
