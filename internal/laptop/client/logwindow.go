package client

import (
	"context"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// The bounds of one LogWindow.
const (
	windowBytes  = 256 << 10
	windowChunks = 200
)

// LogQuery names one node's output over a range of attempts. After is the Cursor of the last window, if any.
type LogQuery struct {
	ID                        string
	Node                      int
	FirstAttempt, LastAttempt int
	After                     string
}

// LogWindow is the newest output, of a bounded size however much there is.
type LogWindow struct {
	Chunks []Chunk
	// Skipped means that output before the first chunk was left out.
	Skipped bool
	Cursor  string
}

// LogWindow returns the end of what has been stored since the query's cursor.
func (c *Client) LogWindow(ctx context.Context, q LogQuery) (LogWindow, error) {
	return readWindow(ctx, c.data, q)
}

func readWindow(ctx context.Context, objects store.Objects, q LogQuery) (LogWindow, error) {
	window := LogWindow{Cursor: q.After}
	var chosen []store.Object
	room := int64(windowBytes)
	for attempt := q.LastAttempt; attempt >= max(q.FirstAttempt, protocol.LoggedAttempt(q.After)) && !window.Skipped; attempt-- {
		prefix := protocol.LogPrefix(q.ID, attempt, q.Node)
		listed, err := store.Collect(objects.List(ctx, prefix, max(prefix, q.After+"+"))) // That sorts just after the cursor.
		if err != nil {
			return window, err
		}
		for _, object := range slices.Backward(listed) {
			if window.Skipped = room <= 0 || len(chosen) == windowChunks; window.Skipped {
				break
			}
			chosen, room = append(chosen, object), room-object.Size
		}
	}
	if len(chosen) == 0 {
		return window, nil
	}
	slices.Reverse(chosen)
	log, chunks := Log{objects: objects}, make([]Chunk, len(chosen))
	err := transfer.Each(ctx, chosen, func(ctx context.Context, i int, object store.Object) (err error) {
		chunks[i], err = log.read(ctx, object)
		return err
	})
	if err != nil {
		return window, err
	}
	if room < 0 {
		chunks[0].Data, window.Skipped = chunks[0].Data[min(-room, int64(len(chunks[0].Data))):], true
	}
	window.Chunks, window.Cursor = chunks, chosen[len(chosen)-1].Name
	return window, nil
}
