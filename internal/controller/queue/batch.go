package queue

import (
	"context"
	"sync"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Batch gathers the jobs that one event lets into the queue. If each entered the ledger by itself, the quickest
// would get the GPUs, whatever its priority. One that a dead handler leaves out is entered by the next sweep.
// Its zero value is ready.
type Batch struct {
	mu   sync.Mutex
	keys []protocol.Key
}

// Add takes the place of Ask.
func (b *Batch) Add(key protocol.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keys = append(b.keys, key)
}

// Enter enters a batch in one write of the ledger. Nothing more may be added to it.
func (q Queue) Enter(ctx context.Context, batch *Batch) {
	if len(batch.keys) == 0 {
		return
	}
	if _, err := q.serve(ctx, batch.keys, nil, nil); err != nil {
		q.Log.Warn("the queue is left to the sweep", "error", err)
	}
}
