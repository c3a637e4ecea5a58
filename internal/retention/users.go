package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"mayfly.dev/mayfly/internal/job"
	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/store"
)

// Claim enters a job among the users of all that it refers to, and then returns what it came too late for.
// The job must have its marker or its record, as a removal passes over a user that has neither.
func (j Janitor) Claim(ctx context.Context, user *job.Record) (gone []protocol.Use, err error) {
	if err := j.enterUser(ctx, user); err != nil {
		return nil, err
	}
	return j.Gone(ctx, user)
}

func (j Janitor) enterUser(ctx context.Context, user *job.Record) error {
	return each(j.entriesOf(user), func(_ int, name string) error { return j.touch(ctx, name) })
}

// entriesOf names the objects that show a job as a user.
func (r Reader) entriesOf(user *job.Record) (names []string) {
	for _, use := range slices.Concat(user.Uses(r.DataBucket), user.Awaited()) {
		names = append(names, protocol.UserPrefix(use)+string(user.Key()))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Gone returns what a job refers to that is deleted, or may be at any moment.
func (r Reader) Gone(ctx context.Context, user *job.Record) ([]protocol.Use, error) {
	// By the job that wrote it or, for code, by its name, so that each is looked up once.
	sources := map[string][]protocol.Use{}
	for _, use := range user.Uses(r.DataBucket) {
		source := cmp.Or(protocol.OwnerOf(use.Job), use.Prefix)
		sources[source] = append(sources[source], use)
	}
	gone := make([][]protocol.Use, len(sources))
	err := each(slices.Sorted(maps.Keys(sources)), func(i int, source string) (err error) {
		gone[i], err = r.goneOf(ctx, source, sources[source])
		return err
	})
	return slices.Concat(gone...), err
}

func (r Reader) goneOf(ctx context.Context, source string, uses []protocol.Use) (gone []protocol.Use, err error) {
	if uses[0].Kind == protocol.Code {
		condemned, err := r.Condemned(ctx, source)
		if !condemned {
			return nil, err
		}
		return uses, nil
	}
	owner, err := r.record(ctx, protocol.KeyOf(source))
	if err != nil {
		return nil, store.Ignore(err, store.ErrNotFound)
	}
	for _, use := range uses {
		writer := owner
		if !owner.Data.TrimmedAt.IsZero() && use.Job != owner.ID {
			// Only a task's own record tells its earlier snapshots from its last.
			if writer, err = r.record(ctx, protocol.KeyOf(use.Job)); store.Ignore(err, store.ErrNotFound) != nil {
				return nil, err
			}
			writer.Data = owner.Data
		}
		if writer.Lacks(use) {
			gone = append(gone, use)
		}
	}
	return gone, nil
}

// eachUser reads the jobs that may refer to some data and are not removed, until visit has had enough.
// One that cannot be read is an error, as it may refer to anything.
func (r Reader) eachUser(ctx context.Context, data protocol.Use, visit func(*job.Record) (more bool)) error {
	for entries, err := range batches(r.Control.List(ctx, protocol.UserPrefix(data), ""), width) {
		users := make([]job.Record, len(entries))
		if err == nil {
			err = each(entries, func(i int, entry store.Object) error {
				user, err := r.accepted(ctx, protocol.Key(path.Base(entry.Name)))
				if err == nil {
					users[i] = user
				}
				return store.Ignore(err, store.ErrNotFound)
			})
		}
		if err != nil {
			return fmt.Errorf("find the jobs that refer to it: %w", err)
		}
		for _, user := range users {
			if user.ID != "" && !user.Data.Removed() && !visit(&user) {
				return nil
			}
		}
	}
	return nil
}

// needs is what other jobs need of one job's data.
type needs struct {
	kept []job.Kept
	// mayShrink means that one of them is waiting, and may come to need less.
	mayShrink bool
}

// keeper returns a job that needs some data, or "".
func (n needs) keeper(use protocol.Use) string {
	for _, kept := range n.kept {
		if kept.Covers(use) {
			return kept.For
		}
	}
	return ""
}

// needsOf asks every user of a job's data but those that are leaving with it.
func (r Reader) needsOf(ctx context.Context, owner string, leaving map[string]bool) (n needs, err error) {
	err = r.eachUser(ctx, protocol.Use{Job: owner}, func(user *job.Record) bool {
		for _, use := range user.UsesOf(owner, r.DataBucket) {
			known := slices.ContainsFunc(n.kept, func(k job.Kept) bool { return k.Use == use })
			if user.ID != owner && !leaving[user.ID] && !known {
				n.kept = append(n.kept, job.Kept{Use: use, For: user.ID})
				n.mayShrink = n.mayShrink || user.Waiting()
			}
		}
		return true
	})
	return n, err
}

// keeperIsRemoved reports whether some of a job's data was kept for a job that has been removed since.
func (r Reader) keeperIsRemoved(ctx context.Context, owner *job.Record) (bool, error) {
	for _, kept := range owner.Data.Kept {
		keeper, err := r.record(ctx, protocol.KeyOf(kept.For))
		if errors.Is(err, store.ErrNotFound) {
			continue // It has only its marker yet.
		}
		if err != nil || keeper.Data.Removed() {
			return err == nil, err
		}
	}
	return false, nil
}
