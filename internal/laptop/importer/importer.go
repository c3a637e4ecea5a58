// Package importer turns a SkyPilot task, a dstack task or a Cloud Batch job into a Mayfly job. It does no I/O.
//
// Nothing is dropped in silence: a value is marked when a rule reads it, and whatever is unmarked at the end gets a note.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Tool names the program that a file was written for.
type Tool string

// The tools whose files can be imported.
const (
	SkyPilot Tool = "SkyPilot"
	Dstack   Tool = "dstack"
	Batch    Tool = "Cloud Batch"
)

// Result is an imported job.
type Result struct {
	From Tool `json:"from"`
	// YAML is the job as a file, and Job is what the validator read from it.
	YAML string   `json:"yaml"`
	Job  spec.Job `json:"job"`
	// Jobs are the stages of a pipeline. YAML then has a document for each, and Job is the first.
	Jobs []spec.Job `json:"jobs,omitempty"`
	// Notes name what was changed or left out, by the line of the original.
	Notes []spec.Problem `json:"notes"`
}

// Options are what the user adds to a file.
type Options struct {
	// Set holds the values of a template's placeholders.
	Set map[string]string
	// ID is the job's, or the start of each stage's.
	ID string
}

// Recognise returns the tool whose own keys a file has, if any.
func Recognise(data []byte) Tool {
	documents, err := newTemplate(data, nil).documents()
	if err != nil {
		return ""
	}
	return toolOf(new(conversion).wrap(documents[len(documents)-1], ""))
}

func toolOf(root *value) Tool {
	switch {
	case root.has("taskGroups"):
		return Batch
	case root.has("type") && (root.has("commands") || slices.Contains(dstackTypes, root.get("type").peek())):
		return Dstack
	case root.has("resources", "envs", "num_nodes", "file_mounts", "service", "pool") && !root.has("apiVersion"):
		return SkyPilot
	default:
		return ""
	}
}

// Import converts a file. Its error is always spec.Problems, with the lines of that file.
func Import(data []byte, o Options) (Result, error) {
	file := newTemplate(data, o.Set)
	if len(file.unused) > 0 {
		return Result{}, spec.Problems{{Message: "--set: the file has no placeholder called " + strings.Join(file.unused, " or ")}}
	}
	documents, err := file.documents()
	if err != nil {
		return Result{}, err
	}
	if len(documents) > 1 {
		return importPipeline(documents, o.ID)
	}
	c := newConversion()
	c.job.ID, c.set = o.ID, o.Set
	return c.convert(c.wrap(documents[0], ""))
}

func newConversion() *conversion {
	return &conversion{market: placement.WholeMarket(), origins: map[string]*value{}, notes: []spec.Problem{}}
}

func (c *conversion) convert(root *value) (Result, error) {
	c.job.ID = cmp.Or(c.stage.id, c.job.ID)
	if c.stage.after != "" {
		c.job.After = []string{c.stage.after}
	}
	switch c.tool = toolOf(root); {
	case c.tool == Batch:
		c.batch(root)
		c.checkPlaceholders(root)
	case c.tool == Dstack:
		c.dstack(root)
	case c.tool == "" && !root.has("run", "setup"):
		c.refuse(nil, "it is not a SkyPilot task (run), a dstack task (type: task) or a Cloud Batch job (taskGroups)")
	case c.tool == "" && root.has("gpu", "image", "env", "nodes", "count", "matrix", "inputs", "timeout"):
		c.refuse(nil, "it is a Mayfly job already; check it with mayfly validate")
	default:
		c.tool = SkyPilot
		c.skyPilot(root)
	}
	if len(c.refusals) == 0 {
		c.chooseHardware()
	}
	if len(c.refusals) > 0 {
		return Result{}, c.refusal()
	}
	if c.job.Timeout == 0 {
		c.note(nil, "Mayfly stops a job after %s; add timeout to allow more", c.job.WithDefaults().Timeout)
	}
	root.noteUnread()
	return c.result()
}

// conversion is one file on its way to a job.
type conversion struct {
	tool   Tool
	stage  stage
	market placement.Market
	job    spec.Job
	wanted hardware
	// set holds the values that the user gave to placeholders.
	set map[string]string
	// preparations open setup: they put files where the other tool would have.
	preparations []string
	// folders are the paths in the working directory that have been given out.
	folders []string
	// programs counts the scripts that are saved as files.
	programs int
	// required are variables that have no value yet, and provided those that the scripts export.
	required, provided []string
	// origins hold the value behind each of the job's keys, to blame if the validator refuses it.
	origins         map[string]*value
	notes, refusals []spec.Problem
}

func (c *conversion) note(at *value, format string, args ...any) {
	c.notes = append(c.notes, at.problem(format, args...))
}

func (c *conversion) refuse(at *value, format string, args ...any) {
	c.refusals = append(c.refusals, at.problem(format, args...))
}

// source records where a key of the job comes from.
func (c *conversion) source(key string, v *value) *value {
	if v != nil {
		c.origins[key] = v
	}
	return v
}

// result holds the job to the validator, so that what is printed can be submitted.
func (c *conversion) result() (Result, error) {
	text, keyAt := render(c.tool, c.job)
	job, err := spec.Parse([]byte(text), spec.Options{Market: c.market, LocalWorkdir: true})
	if problems, invalid := errors.AsType[spec.Problems](err); invalid {
		for _, p := range problems {
			c.refuse(c.origins[keyAt[p.Line]], "as a Mayfly job, %s", p.Message)
		}
		return Result{}, c.refusal()
	}
	return Result{From: c.tool, YAML: text, Job: job, Notes: byLine(c.notes)}, nil
}

var placeholder = regexp.MustCompile(`"[^"]*(\$\{\w+\}|<[A-Z_ ]+>)`)

func (c *conversion) refusal() error {
	if slices.ContainsFunc(c.refusals, func(p spec.Problem) bool { return placeholder.MatchString(p.Message) }) {
		c.refuse(nil, "the file seems to be a template; fill in its placeholders with --set NAME=value")
	}
	return spec.Problems(byLine(c.refusals))
}

// byLine puts what concerns the whole file last.
func byLine(problems []spec.Problem) []spec.Problem {
	slices.SortStableFunc(problems, func(a, b spec.Problem) int { return cmp.Compare(uint(a.Line-1), uint(b.Line-1)) })
	seen := map[spec.Problem]bool{}
	return slices.DeleteFunc(problems, func(p spec.Problem) bool {
		repeated := seen[p]
		seen[p] = true
		return repeated
	})
}

func (v *value) problem(format string, args ...any) spec.Problem {
	if v == nil {
		return spec.Problem{Message: fmt.Sprintf(format, args...)}
	}
	return spec.Problem{Line: v.Line, Message: v.path + ": " + fmt.Sprintf(format, args...)}
}

func put(entries *map[string]string, name, text string) {
	if *entries == nil {
		*entries = map[string]string{}
	}
	(*entries)[name] = text
}

func (c *conversion) labels(v *value) {
	for _, label := range c.source("labels", v).entries() {
		if text, taken := c.job.Labels[label.Key]; taken && text != label.peek() {
			label.drop("the job has this label already")
		} else {
			put(&c.job.Labels, label.Key, label.text())
		}
	}
}
