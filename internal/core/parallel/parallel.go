// Package parallel does the same work for many items, side by side.
package parallel

import "golang.org/x/sync/errgroup"

// Width is how many items are handled at once.
const Width = 32

// Each does all the work even if some fails, and returns the first failure.
func Each[T any](items []T, work func(T) error) error {
	return EachIndex(items, func(_ int, item T) error { return work(item) })
}

// EachIndex is Each for work that needs the item's place.
func EachIndex[T any](items []T, work func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(Width)
	for i, item := range items {
		group.Go(func() error { return work(i, item) })
	}
	return group.Wait()
}
