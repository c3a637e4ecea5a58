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

// taskPicker says which task a lane should try next. Each lane goes through its own share of the array from the
// front, and then through the others' from the back, so two seldom try the same task.
// Only creating a task's document takes it.
type taskPicker struct {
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

func newTaskPicker(objects store.Objects, lane *protocol.Lane, count int) *taskPicker {
	shares, counted := make([][]int, lane.Lanes), 0
	for index := range count {
		if lane.Only.Has(index) {
			shares[counted%lane.Lanes] = append(shares[counted%lane.Lanes], index)
			counted++
		}
	}
	p := &taskPicker{
		objects: objects, array: lane.Array, listing: make(chan struct{}, 1),
		left: shares[lane.Number], own: len(shares[lane.Number]),
	}
	for i := 1; i < lane.Lanes; i++ {
		share := shares[(lane.Number+i)%lane.Lanes]
		slices.Reverse(share)
		p.left = append(p.left, share...)
	}
	return p
}

// next returns false once every task has been tried or seen taken.
func (p *taskPicker) next(ctx context.Context) (index int, ok bool, err error) {
	if err := p.refresh(ctx); err != nil {
		return 0, false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.left) == 0 {
		return 0, false, nil
	}
	index, p.left, p.own = p.left[0], p.left[1:], max(p.own-1, 0)
	return index, true, nil
}

// noteMisses notes that some tasks were not free after all.
func (p *taskPicker) noteMisses(tasks int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.misses += tasks
}

// staleFrom returns the lowest task that may be free, if it is time to see which are.
func (p *taskPicker) staleFrom() (int, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.left) == 0 || (p.misses < staleAfter && (p.own > 0 || p.listed)) {
		return 0, false
	}
	return slices.Min(p.left), true
}

func (p *taskPicker) refresh(ctx context.Context) error {
	select {
	case p.listing <- struct{}{}:
		defer func() { <-p.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	from, stale := p.staleFrom()
	if !stale {
		return nil
	}
	taken := map[int]bool{}
	first := protocol.TaskName(taskID(p.array, from))
	for object, err := range p.objects.List(ctx, protocol.TaskPrefix(p.array), first) {
		if err != nil {
			return err
		}
		if task, ok := protocol.SignalledTask(object.Name); ok {
			taken[task.Index] = true
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discard(func(index int) bool { return taken[index] })
	p.misses, p.listed = 0, p.own == 0
	return nil
}

// discard needs mu held, once the picker is in use.
func (p *taskPicker) discard(isTaken func(index int) bool) {
	own := slices.DeleteFunc(slices.Clone(p.left[:p.own]), isTaken)
	p.left, p.own = slices.Concat(own, slices.DeleteFunc(p.left[p.own:], isTaken)), len(own)
}
