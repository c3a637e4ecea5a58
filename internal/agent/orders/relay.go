package orders

import (
	"sync"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Relay passes the changes of an order to the attempt that is under way.
type Relay struct {
	mu       sync.Mutex
	latest   protocol.Order
	listener func(protocol.Order)
}

// Pass hands on the newest order.
func (r *Relay) Pass(order protocol.Order) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = order
	if r.listener != nil {
		r.listener(order)
	}
}

// Listen calls changed with an attempt's order as it is, and after each change, in place of any earlier listener.
// changed must not block.
func (r *Relay) Listen(attempt int, changed func(protocol.Order)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = func(order protocol.Order) {
		if order.Attempt == attempt {
			changed(order)
		}
	}
	r.listener(r.latest)
}
