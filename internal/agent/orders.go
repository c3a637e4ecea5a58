package agent

import (
	"sync"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// orderRelay passes the changes of an order to the attempt that is under way.
type orderRelay struct {
	mu       sync.Mutex
	latest   protocol.Order
	listener func(protocol.Order)
}

func (r *orderRelay) pass(order protocol.Order) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest = order; r.listener != nil {
		r.listener(order)
	}
}

// listen shows changed an attempt's order as it is, and after each change. It must not block.
func (r *orderRelay) listen(attempt int, changed func(protocol.Order)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = func(order protocol.Order) {
		if order.Attempt == attempt {
			changed(order)
		}
	}
	r.listener(r.latest)
}
