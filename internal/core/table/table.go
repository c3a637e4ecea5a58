// Package table reads CSV as spreadsheets write it: with commas, semicolons or tabs, in UTF-8 or UTF-16.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

// ErrNoRows comes with the header, if there is one.
var ErrNoRows = errors.New("it has no rows below its header")

// leadingError is a spreadsheet's error, such as #N/A or #DIV/0!, in a line's first cell.
var leadingError = regexp.MustCompile(`(?m)^#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)[,;|\t]`)

// Row is a line of a table, with its number.
type Row struct {
	Line  int
	Cells []string
}

// Read takes the first line for the header or, given isHeader, the last before the rows that passes it.
func Read(source io.Reader, isHeader func(cells []string) bool) (header []string, rows []Row, err error) {
	data, err := io.ReadAll(source)
	if err != nil {
		return nil, nil, err
	}
	data = bytes.ToValidUTF8(plaintext.UnixLines(plaintext.Decode(data)), []byte("\uFFFD"))
	data = leadingError.ReplaceAll(data, []byte(" $0")) // Without the space, the row would pass for a comment.
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comment, reader.FieldsPerRecord, reader.Comma = '#', -1, separatorOf(data)
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > len(header) && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		switch line, _ := reader.FieldPos(0); {
		case !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }):
		case rows == nil && isHeader != nil && isHeader(cells):
			header = cells
		case header == nil && isHeader != nil:
		case header == nil && len(cells) < 2:
			return nil, nil, fmt.Errorf("line %d should name the columns, between commas, semicolons or tabs", line)
		case header == nil:
			header = cells
		case len(cells) != len(header):
			return nil, nil, fmt.Errorf("line %d has %d values, and the header has %d", line, len(cells), len(header))
		default:
			rows = append(rows, Row{line, cells})
		}
	}
	if len(rows) == 0 {
		return header, nil, ErrNoRows
	}
	return header, rows, nil
}

// separatorOf tries the comma last, as dates, decimals and titles have commas too.
func separatorOf(data []byte) rune {
	lines := slices.DeleteFunc(bytes.FieldsFunc(data, func(r rune) bool { return r == '\n' }), func(line []byte) bool { return line[0] == '#' })
	for _, separator := range "\t;|" {
		with := slices.DeleteFunc(slices.Clone(lines), func(line []byte) bool { return !bytes.ContainsRune(line, separator) })
		if 2*len(with) > len(lines) {
			return separator
		}
	}
	return ','
}

// Number takes a comma for a decimal mark.
func (r Row) Number(column int) (float64, error) {
	value, err := strconv.ParseFloat(strings.Replace(strings.TrimPrefix(r.Cells[column], "$"), ",", ".", 1), 64)
	if err != nil || value < 0 || value > math.MaxUint32 || math.IsNaN(value) {
		return 0, fmt.Errorf("line %d: %q is not a number from 0 up", r.Line, r.Cells[column])
	}
	return value, nil
}
