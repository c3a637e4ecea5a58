package retention

import (
	"context"
	"errors"
	"fmt"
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
func (r Reader) Gone(ctx context.Context, user *job.Record) (gone []protocol.Use, err error) {
	uses := user.Uses(r.DataBucket)
	isGone := make([]bool, len(uses))
	err = each(uses, func(i int, use protocol.Use) (err error) {
		if use.Kind == protocol.Code {
			isGone[i], err = r.Condemned(ctx, use.Prefix)
		} else {
			isGone[i], err = r.lacks(ctx, use)
		}
		return err
	})
	for i, use := range uses {
		if isGone[i] {
			gone = append(gone, use)
		}
	}
	return gone, err
}

func (r Reader) lacks(ctx context.Context, use protocol.Use) (bool, error) {
	owner, err := r.record(ctx, protocol.KeyOf(protocol.OwnerOf(use.Job)))
	if err == nil && !owner.Data.TrimmedAt.IsZero() && owner.ID != use.Job {
		// Only a task's own record tells its earlier snapshots from its last.
		data := owner.Data
		owner, err = r.record(ctx, protocol.KeyOf(use.Job))
		owner.Data = data
	}
	return owner.Lacks(use), store.Ignore(err, store.ErrNotFound)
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
