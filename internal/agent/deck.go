package agent

import (
	"context"
	"slices"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// staleAfter is how many tasks may turn out to be taken before the list of those that are is read again.
const staleAfter = 2

// deck says which task a lane should try next. Each lane goes through its own share of the array from the front, and then
// through the others' from the back, so two seldom try the same task. Only creating a task's document takes it.
type deck struct {
	objects store.Objects
	array   string
	// listing is a lock that is held across a call.
	listing chan struct{}

	mu sync.Mutex
	// left holds the tasks that may be free, in the order of trying. The first own of them are the lane's share.
	left   []int
	own    int
	misses int
	listed bool
}

func newDeck(objects store.Objects, lane *protocol.Lane, count int) *deck {
	shares, dealt := make([][]int, lane.Lanes), 0
	for index := range count {
		if lane.Only.Has(index) {
			shares[dealt%lane.Lanes] = append(shares[dealt%lane.Lanes], index)
			dealt++
		}
	}
	d := &deck{objects: objects, array: lane.Array, listing: make(chan struct{}, 1), left: shares[lane.Number], own: len(shares[lane.Number])}
	for i := 1; i < lane.Lanes; i++ {
		share := shares[(lane.Number+i)%lane.Lanes]
		slices.Reverse(share)
		d.left = append(d.left, share...)
	}
	return d
}

// draw returns false once every task has been tried or seen taken.
func (d *deck) draw(ctx context.Context) (index int, ok bool, err error) {
	if err := d.refresh(ctx); err != nil {
		return 0, false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.left) == 0 {
		return 0, false, nil
	}
	index, d.left, d.own = d.left[0], d.left[1:], max(d.own-1, 0)
	return index, true, nil
}

// miss notes that some tasks were not free after all.
func (d *deck) miss(tasks int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.misses += tasks
}

// staleFrom returns the lowest task that may be free, if it is time to see which are.
func (d *deck) staleFrom() (int, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.left) == 0 || (d.misses < staleAfter && (d.own > 0 || d.listed)) {
		return 0, false
	}
	return slices.Min(d.left), true
}

func (d *deck) refresh(ctx context.Context) error {
	select {
	case d.listing <- struct{}{}:
		defer func() { <-d.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	from, stale := d.staleFrom()
	if !stale {
		return nil
	}
	taken := map[int]bool{}
	for object, err := range d.objects.List(ctx, protocol.TaskPrefix(d.array), protocol.TaskName(taskID(d.array, from))) {
		if err != nil {
			return err
		}
		if task, ok := protocol.SignalledTask(object.Name); ok {
			taken[task.Index] = true
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.discard(func(index int) bool { return taken[index] })
	d.misses, d.listed = 0, d.own == 0
	return nil
}

// discard needs mu held, once the deck is in use.
func (d *deck) discard(isTaken func(index int) bool) {
	own := slices.DeleteFunc(slices.Clone(d.left[:d.own]), isTaken)
	d.left, d.own = slices.Concat(own, slices.DeleteFunc(d.left[d.own:], isTaken)), len(own)
}
