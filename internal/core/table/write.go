package table

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"
)

// formula also finds one inside a cell, which a spreadsheet that expects another separator would split there.
var formula = regexp.MustCompile(`(^|[;\t\n])([\s\p{Z}"]*[=+\-@＝＋－＠])`)

// Write writes CSV in which no cell is a formula: an apostrophe goes before what could begin one. So it is not for negative numbers.
func Write(out io.Writer, rows [][]string) error {
	writer := csv.NewWriter(out)
	for _, row := range rows {
		row = slices.Clone(row)
		for i, cell := range row {
			if strings.ContainsAny(cell, "=+-@＝＋－＠") {
				row[i] = formula.ReplaceAllString(cell, "$1'$2")
			}
		}
		if err := writer.Write(row); err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}
