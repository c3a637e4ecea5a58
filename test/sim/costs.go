package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/costs"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/controller"
	"mayfly.dev/mayfly/internal/core/ledger"
)

// costReport is what `mayfly cost --by launch,month --json` would print.
func costReport(ctx context.Context, control store.Objects) ([]byte, error) {
	entries, err := costs.Reader{Control: control, Market: policy.Market, Now: time.Now()}.All(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	return json.Marshal(ledger.Tally(entries, ledger.Query{By: []ledger.Dimension{ledger.ByLaunch, ledger.ByMonth}, Now: time.Now()}))
}

// askForCosts is a user who does so while jobs end and the sweep files their entries.
func (w *world) askForCosts() {
	asked := time.Now()
	w.invoke(fmt.Sprint("cost ", int(asked.Sub(w.began).Seconds())), "a cost report", func(c *controller.Controller, ctx context.Context) error {
		report, err := costReport(ctx, c.Control)
		if err == nil {
			w.do(func() { w.auditor.CostsRead(report, asked) })
		}
		return err
	}, func(bool, bool) {})
}

// closeBooks needs the world locked, and at rest.
func (w *world) closeBooks() {
	report, err := costReport(context.Background(), stillBucket{objects: w.control.objects})
	if err != nil {
		panic(err)
	}
	w.auditor.CostsClosed(report)
}

// stillBucket is a bucket that is only read, with no faults and no time passing.
type stillBucket struct {
	store.Objects
	objects map[string]*object
}

func (b stillBucket) Read(_ context.Context, name string) ([]byte, store.Generation, error) {
	if o := b.objects[name]; o != nil {
		return o.data, o.Generation, nil
	}
	return nil, 0, store.ErrNotFound
}

func (b stillBucket) List(_ context.Context, prefix, from string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for _, name := range slices.Sorted(maps.Keys(b.objects)) {
			if strings.HasPrefix(name, prefix) && name >= from && !yield(b.objects[name].Object, nil) {
				return
			}
		}
	}
}
