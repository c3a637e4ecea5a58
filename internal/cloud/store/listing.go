package store

import (
	"context"
	"iter"

	"mayfly.dev/mayfly/internal/core/parallel"
)

// Collect reads a whole listing.
func Collect(listing iter.Seq2[Object, error]) ([]Object, error) {
	var objects []Object
	for object, err := range listing {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// Batches cuts a listing up, so that a long one is never in memory whole.
func Batches(listing iter.Seq2[Object, error], size int) iter.Seq2[[]Object, error] {
	return func(yield func([]Object, error) bool) {
		var batch []Object
		for object, err := range listing {
			if err != nil {
				yield(nil, err)
				return
			}
			if batch = append(batch, object); len(batch) == size {
				if !yield(batch, nil) {
					return
				}
				batch = nil
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// EachListed reads the objects under a prefix side by side. It passes over one that has gone since it was listed.
func EachListed(ctx context.Context, objects Objects, prefix, from string, read func(name string) error) error {
	listed, err := Collect(objects.List(ctx, prefix, from))
	if err != nil {
		return err
	}
	return parallel.Each(listed, func(object Object) error { return Ignore(read(object.Name), ErrNotFound) })
}
