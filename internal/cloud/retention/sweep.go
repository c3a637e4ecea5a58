package retention

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// expiredAtOnce bounds a sweep's work. It is less than a listing's first page.
	expiredAtOnce = 100
	// secondTry is when a removal that failed, or whose handler died, is taken up again.
	secondTry = 10 * time.Minute
	// lookAgain is how often data that is kept for a waiting job is looked at, and the longest that an idle sweep goes without a look.
	lookAgain = time.Hour
)

// Released is for a job whose VMs are gone and whose result is stored. It notes what the job has left, and when that is to go.
func (j Janitor) Released(ctx context.Context, record *job.Base) error {
	if record.Data.Retain == 0 && record.Data.TrimAfter == 0 {
		// An earlier release accepted it, perhaps after the backlog was read.
		if err := j.enterUser(ctx, record); err != nil {
			return err
		}
	}
	entry, err := j.measure(ctx, record, mostMeasured)
	if err == nil {
		err = j.saveSize(ctx, entry)
	}
	at := record.RemoveAt()
	if at.IsZero() && (entry.Bytes.Snapshots > 0 || entry.TooMany) {
		at = record.TrimAt()
	}
	if err != nil || at.IsZero() {
		return err
	}
	return store.Touch(ctx, j.Control, protocol.ExpiryName(record.Key(), at))
}

// Rest spares an idle sweep its listings. Its zero value is ready.
type Rest struct {
	mu    sync.Mutex
	until time.Time
}

func (r *Rest) lasts(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Before(r.until)
}

func (r *Rest) set(until time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.until = until
}

// End has the next sweep look, as there may be something new.
func (r *Rest) End() { r.set(time.Time{}) }

// Sweep files the new sizes and deletes what is due. It reads nothing of any other job, so history does not slow it.
func (j Janitor) Sweep(ctx context.Context, rest *Rest, jobsActive bool) error {
	if !jobsActive && rest.lasts(j.Now()) {
		return nil
	}
	rest.End()
	left, filingErr := j.fileSizes(ctx)
	filingErr = store.Ignore(filingErr, store.ErrConflict)
	if left.Backlog {
		return filingErr
	}
	next, err := j.expire(ctx)
	err = errors.Join(filingErr, err)
	if err == nil && !left.New && !jobsActive {
		rest.set(next)
	}
	return err
}

// expire returns when to look next.
func (j Janitor) expire(ctx context.Context) (next time.Time, err error) {
	now := j.Now()
	next = now.Add(lookAgain)
	// A job has several entries if its removal was tried several times.
	due := map[protocol.Key][]string{}
	for entry, err := range j.Control.List(ctx, protocol.ExpiryPrefix, "") {
		if err != nil {
			return now, err
		}
		key, at := protocol.ParseExpiry(entry.Name)
		if at.After(now) || len(due) == expiredAtOnce {
			if at.Before(next) {
				next = at
			}
			break
		}
		due[key] = append(due[key], entry.Name)
	}
	if len(due) > 0 {
		next = now // They leave sizes to file, and perhaps new entries.
	}
	return next, parallel.Each(slices.Sorted(maps.Keys(due)), func(key protocol.Key) error {
		err := j.expireJob(ctx, key)
		if err != nil {
			// It goes to the back, or jobs that keep failing would hold up all the rest.
			if err := store.Touch(ctx, j.Control, protocol.ExpiryName(key, j.Now().Add(secondTry))); err != nil {
				return err
			}
		}
		return errors.Join(err, parallel.Each(due[key], func(name string) error { return j.Control.Delete(ctx, name) }))
	})
}

// expireJob goes by the record alone. The entry only says when to look.
func (j Janitor) expireJob(ctx context.Context, key protocol.Key) error {
	if code, isCode := protocol.UploadOf(key); isCode {
		return j.removeCode(ctx, code)
	}
	record, err := j.record(ctx, key)
	passed := func(at time.Time) bool { return !at.IsZero() && !at.After(j.Now()) }
	switch {
	case err != nil:
		return store.Ignore(err, store.ErrNotFound)
	case record.Data.Removed() || passed(record.RemoveAt()):
		return j.remove(ctx, key)
	case record.Data.Reduced() || passed(record.TrimAt()):
		return j.trim(ctx, key)
	default:
		return nil
	}
}
