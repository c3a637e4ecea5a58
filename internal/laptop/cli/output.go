package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
)

// say tells the person at the terminal something; print gives a result.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, show.Plain(fmt.Sprintf(format, args...)))
}

func (a *app) print(format string, args ...any) {
	fmt.Fprintln(a.stdout, show.Plain(fmt.Sprintf(format, args...)))
}

func (a *app) printJSON(value any) error {
	enc := json.NewEncoder(a.stdout)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(value)
}

// withProblems also prints a file's problems as the result, if that is to be JSON.
func (a *app) withProblems(err error) error {
	if problems, ok := errors.AsType[spec.Problems](err); ok && a.json {
		return errors.Join(err, a.printJSON(struct {
			Problems []spec.Problem `json:"problems"`
		}{problems}))
	}
	return err
}

// printTable aligns rows, each on one line whatever its cells hold.
func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = show.Plain(strings.Join(strings.Fields(cell), " "))
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

func roughly(usd float64) string {
	if usd < 0.005 {
		return "under $0.01"
	}
	return "about " + show.Dollars(usd)
}

// text shows an optional value.
func text[T any](value *T, absent string) string {
	if value == nil {
		return absent
	}
	return fmt.Sprint(*value)
}
