package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/laptop/client"
)

var errOutput = errors.New("the output cannot be written")

// logPrinter passes a job's output through untouched, so that progress bars work.
type logPrinter struct {
	*app
	client *client.Client
	logsOptions
	out    io.Writer
	asJSON bool
	// headings says on stderr where each attempt starts. Those of nodes and tasks are always said.
	headings bool
	// source and lastAttempt are what was printed last.
	source      logSource
	lastAttempt int
	// logs holds nil for a source that has been printed to its end.
	logs map[logSource]*client.Log
}

// logSource is output that is stored in order: a whole job's, a task's, or that of one node in one attempt.
type logSource struct {
	id            string
	attempt, node int
}

// sources returns those that there are by now, and whether each is complete.
func (p *logPrinter) sources(ctx context.Context, status job.Status) (sources []logSource, complete []bool, err error) {
	switch {
	case status.Tasks != nil:
		tasks, err := p.client.Tasks(ctx, status.ID)
		for _, t := range tasks {
			// Tasks that run side by side would be mixed up, so each is followed only once it is over.
			if over := t.Attempts != nil; over || (t.State == job.Running && !p.follow) {
				sources, complete = append(sources, logSource{id: t.ID, attempt: p.attempt}), append(complete, over)
			}
		}
		return sources, complete, err
	case status.Nodes <= 1 && p.node != nil && *p.node > 0:
		return nil, nil, nil
	case status.Nodes <= 1:
		return []logSource{{id: status.ID, attempt: p.attempt}}, []bool{false}, nil
	}
	for _, a := range status.Attempts {
		for node := range status.Nodes {
			if (p.attempt == 0 || p.attempt == a.Number) && (p.node == nil || *p.node == node) {
				sources, complete = append(sources, logSource{status.ID, a.Number, node}), append(complete, a.Outcome != nil)
			}
		}
	}
	return sources, complete, nil
}

// more prints what is new, and reports whether there was any. The first call heeds tail.
func (p *logPrinter) more(ctx context.Context, status job.Status) (printed bool, err error) {
	sources, complete, err := p.sources(ctx, status)
	if err != nil {
		return false, err
	}
	if p.logs == nil {
		p.logs = map[logSource]*client.Log{}
	}
	for i, source := range sources {
		log, known := p.logs[source]
		if known && log == nil {
			continue
		}
		if !known {
			log = p.client.NodeLog(source.id, source.attempt, source.node)
		}
		chunks := log.More(ctx)
		if !known && p.tail != nil {
			chunks = log.Last(ctx, *p.tail)
		}
		for chunk, err := range chunks {
			if err == nil {
				p.logs[source], printed = log, true
				err = p.write(status, source, chunk)
			}
			if err != nil {
				return printed, err
			}
		}
		if p.logs[source] = log; complete[i] {
			p.logs[source] = nil
		}
	}
	p.tail = nil
	return printed, nil
}

// logLine is what logs --json prints for each piece of output.
type logLine struct {
	Attempt int    `json:"attempt"`
	Node    *int   `json:"node,omitzero"`
	Task    string `json:"task,omitzero"`
	Text    string `json:"text"`
}

func (p *logPrinter) write(status job.Status, source logSource, chunk client.Chunk) (err error) {
	line := logLine{Attempt: chunk.Attempt, Text: string(chunk.Data)}
	var names []string
	if status.Tasks != nil {
		line.Task, names = source.id, append(names, source.id)
	}
	if (p.headings && len(status.Attempts) > 1) || (status.Tasks != nil && chunk.Attempt > 1) {
		names = append(names, fmt.Sprint("attempt ", chunk.Attempt))
	}
	if status.Nodes > 1 {
		if line.Node = &source.node; p.node == nil {
			names = append(names, fmt.Sprint("node ", source.node))
		}
	}
	if (source != p.source || chunk.Attempt != p.lastAttempt) && len(names) > 0 {
		p.say("--- %s ---", strings.Join(names, ", "))
	}
	p.source, p.lastAttempt = source, chunk.Attempt
	if p.asJSON {
		err = json.NewEncoder(p.out).Encode(line)
	} else {
		_, err = p.out.Write(chunk.Data)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}
