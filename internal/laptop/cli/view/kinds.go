package view

import (
	"strings"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
)

// KindHeadings heads a column for each kind of stored data.
func KindHeadings() (headings []string) {
	for _, kind := range protocol.DataKinds {
		headings = append(headings, strings.ToUpper(string(kind)))
	}
	return headings
}

// KindCells fills those columns.
func KindCells(bytes retention.Bytes) (cells []string) {
	for _, kind := range protocol.DataKinds {
		cells = append(cells, show.Size(*bytes.Of(kind)))
	}
	return cells
}
