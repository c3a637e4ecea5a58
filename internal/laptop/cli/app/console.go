package app

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Console is a command's streams. Results go to stdout; progress and advice go to stderr.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// JSON is the flag --json.
	JSON bool
}

// Say tells the person at the terminal something.
func (c Console) Say(format string, args ...any) {
	fmt.Fprintln(c.Stderr, show.Plain(fmt.Sprintf(format, args...)))
}

// Print gives a result.
func (c Console) Print(format string, args ...any) {
	fmt.Fprintln(c.Stdout, show.Plain(fmt.Sprintf(format, args...)))
}

// PrintJSON gives a result as indented JSON.
func (c Console) PrintJSON(value any) error {
	enc := json.NewEncoder(c.Stdout)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(value)
}

// WithProblems also prints a file's problems as the result, if that is to be JSON.
func (c Console) WithProblems(err error) error {
	if problems, ok := errors.AsType[spec.Problems](err); ok && c.JSON {
		return errors.Join(err, c.PrintJSON(struct {
			Problems []spec.Problem `json:"problems"`
		}{problems}))
	}
	return err
}

// PrintTable aligns rows, each on one line whatever its cells hold.
func (c Console) PrintTable(rows [][]string) error {
	table := tabwriter.NewWriter(c.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = show.Plain(strings.Join(strings.Fields(cell), " "))
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}

// IsTerminal reports whether a person is at the other end of a stream.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Ask puts a question to the terminal. Only "yes" or "y" is a yes.
func (c Console) Ask(ctx context.Context, question string) bool {
	fmt.Fprintf(c.Stderr, "\n%s [yes/no] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.Stdin).ReadString('\n') // No answer is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case said := <-answer:
		return said == "yes" || said == "y"
	case <-ctx.Done():
		return false
	}
}
