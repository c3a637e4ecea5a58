package retention

import (
	"context"
	"errors"
	"slices"
	"sync"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Plan is what a removal would do to one job's data.
type Plan struct {
	ID    string `json:"id"`
	Freed Bytes  `json:"bytes"`
	Kept  []Stay `json:"kept"`
}

// Stay is data that a removal leaves, and one of the jobs that refer to it.
type Stay struct {
	Kind  protocol.DataKind `json:"kind"`
	Bytes int64             `json:"bytes"`
	For   string            `json:"for"`
}

func (p *Plan) add(kind protocol.DataKind, bytes int64, keeper string) {
	if keeper == "" {
		*p.Freed.Of(kind) += bytes
		return
	}
	for i, stay := range p.Kept {
		if stay.Kind == kind && stay.For == keeper {
			p.Kept[i].Bytes += bytes
			return
		}
	}
	p.Kept = append(p.Kept, Stay{kind, bytes, keeper})
}

// Outcome returns what a removal has done, given the plan for a second one.
func (p Plan) Outcome(left Plan) Plan {
	for _, stay := range p.Kept {
		*p.Freed.Of(stay.Kind) += stay.Bytes
	}
	for _, stay := range left.Kept {
		freed := p.Freed.Of(stay.Kind)
		*freed = max(*freed-stay.Bytes, 0)
	}
	p.Kept = left.Kept
	return p
}

// Plan works out what removing some jobs together would free and keep. Code that several of them share counts for one.
func (r Reader) Plan(ctx context.Context, jobs []job.Base) ([]Plan, error) {
	leaving := map[string]bool{}
	// Each piece of code is looked up once, however many jobs have it.
	codes := map[string]func() (sharedCode, error){}
	for _, record := range jobs {
		leaving[record.ID] = true
		if code := record.Code(r.DataBucket); code != "" && codes[code] == nil {
			codes[code] = sync.OnceValues(func() (sharedCode, error) { return r.planCode(ctx, code, record.ID, leaving) })
		}
	}
	plans := make([]Plan, len(jobs))
	return plans, parallel.EachIndex(jobs, func(i int, record job.Base) error {
		plans[i] = Plan{ID: record.ID, Kept: []Stay{}}
		if lookUp := codes[record.Code(r.DataBucket)]; lookUp != nil {
			code, err := lookUp()
			if err != nil {
				return err
			}
			if code.keeper != "" || code.countsFor == record.ID {
				plans[i].add(protocol.Code, code.bytes, code.keeper)
			}
		}
		return r.planOwn(ctx, &record, leaving, &plans[i])
	})
}

// WithData returns those of the jobs of which something may still be stored.
func (r Reader) WithData(ctx context.Context, jobs []job.Base) ([]job.Base, error) {
	// Each piece of code is looked up once, however many jobs have it.
	lookUps := map[string]func() (store.Object, error){}
	for _, record := range jobs {
		code := record.Code(r.DataBucket)
		lookUps[code] = sync.OnceValues(func() (store.Object, error) { return r.Data.Stat(ctx, code) })
	}
	left := slices.Clone(jobs)
	err := parallel.EachIndex(jobs, func(i int, record job.Base) error {
		if record.Data.Removals == 0 || len(record.Data.Kept) > 0 {
			return nil
		}
		if code := record.Code(r.DataBucket); code != "" {
			if _, err := lookUps[code](); !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		left[i] = job.Base{}
		return nil
	})
	return slices.DeleteFunc(left, func(record job.Base) bool { return record.ID == "" }), err
}

type sharedCode struct {
	bytes             int64
	keeper, countsFor string
}

func (r Reader) planCode(ctx context.Context, code, first string, leaving map[string]bool) (sharedCode, error) {
	object, err := r.Data.Stat(ctx, code)
	if err != nil {
		return sharedCode{}, store.Ignore(err, store.ErrNotFound)
	}
	keeper, err := r.codeKeeper(ctx, code, leaving)
	return sharedCode{object.Size, keeper, first}, err
}

func (r Reader) planOwn(ctx context.Context, record *job.Base, leaving map[string]bool, plan *Plan) error {
	needed, err := r.needsOf(ctx, record, leaving)
	if err != nil {
		return err
	}
	for _, folder := range protocol.DataFolders {
		for object, err := range r.objectsOf(ctx, record, folder) {
			if err != nil {
				return err
			}
			use, _ := protocol.UseOf(object.Name)
			plan.add(folder.Kind, object.Size, needed.keeper(use))
		}
	}
	return nil
}
