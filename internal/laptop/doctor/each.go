package doctor

import "golang.org/x/sync/errgroup"

const callsAtOnce = 8

// each examines items side by side, and keeps their order.
func each[In, Out any](items []In, examine func(In) Out) []Out {
	results := make([]Out, len(items))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			results[i] = examine(item)
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
	return results
}
