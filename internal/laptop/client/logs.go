package client

import (
	"bytes"
	"context"
	"iter"
	"math"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Chunk is a piece of a job's output.
type Chunk struct {
	Attempt int
	Data    []byte
	name    string
}

// Log reads a job's output in order, each call going on where the last one stopped.
type Log struct {
	objects store.Objects
	prefix  string
	// last is the name of the last chunk read.
	last string
}

// Log opens the output of one attempt or, given 0, of all.
func (c *Client) Log(id string, attempt int) *Log { return c.NodeLog(id, attempt, 0) }

// NodeLog is Log for one node of a group, which needs the attempt.
func (c *Client) NodeLog(id string, attempt, node int) *Log {
	if attempt == 0 {
		return &Log{objects: c.data, prefix: protocol.JobLogPrefix(id)}
	}
	return &Log{objects: c.data, prefix: protocol.LogPrefix(id, attempt, node)}
}

func (l *Log) read(ctx context.Context, object store.Object) (Chunk, error) {
	data, _, err := l.objects.Read(ctx, object.Name)
	return Chunk{Attempt: protocol.LoggedAttempt(object.Name), Data: data, name: object.Name}, err
}

// More yields what has been stored since the last call.
func (l *Log) More(ctx context.Context) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		from := ""
		if l.last != "" {
			from = l.last + "+" // Sorts after that name and before the next.
		}
		for chunk, err := range inOrder(ctx, l.objects.List(ctx, l.prefix, from), chunksAhead, l.read) {
			if err == nil {
				l.last = chunk.name
			}
			if !yield(chunk, err) || err != nil {
				return
			}
		}
	}
}

// Last yields the last lines stored so far, reading only the chunks that hold them. More goes on from there.
func (l *Log) Last(ctx context.Context, lines int) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		chunks, err := l.tail(ctx, lines, math.MaxInt64)
		if err != nil {
			yield(Chunk{}, err)
		}
		for _, chunk := range chunks {
			if len(chunk.Data) > 0 && !yield(chunk, nil) {
				return
			}
		}
	}
}

// Glimpse is Last within about the last megabyte, as a progress bar can make one line of a whole log.
func (l *Log) Glimpse(ctx context.Context, lines int) ([]Chunk, error) {
	return l.tail(ctx, lines, 1<<20)
}

func (l *Log) tail(ctx context.Context, lines int, bytesLeft int64) ([]Chunk, error) {
	objects, err := store.Collect(l.objects.List(ctx, l.prefix, ""))
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	l.last = objects[len(objects)-1].Name
	var tail []Chunk
	for i := len(objects) - 1; i >= 0 && lines > 0 && bytesLeft > 0; i-- {
		bytesLeft -= objects[i].Size
		chunk, err := l.read(ctx, objects[i])
		if err != nil {
			return nil, err
		}
		start := len(chunk.Data)
		if len(tail) == 0 {
			start = len(bytes.TrimSuffix(chunk.Data, []byte("\n"))) // The last newline starts no line.
		}
		for lines > 0 && start >= 0 {
			if start = bytes.LastIndexByte(chunk.Data[:start], '\n'); start >= 0 {
				lines--
			}
		}
		chunk.Data = chunk.Data[start+1:]
		tail = append(tail, chunk)
	}
	slices.Reverse(tail)
	return tail, nil
}
