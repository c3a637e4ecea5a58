package watch

import (
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

// sameSaveTime is how close together two saves are taken to be of one step.
const sameSaveTime = 2 * time.Second

// choose returns the newest finished checkpoint, if there is one.
func (s *survey) choose() *save {
	candidates := filter(s.saves, func(v *save) bool {
		return v.isFinished() && v.top.inCheckpoints() && v.rank > rankNone && (!s.Commits || v.rank == rankCommitted)
	})
	if s.atStart {
		if i := slices.IndexFunc(candidates, func(v *save) bool { return v.top.path == s.saved.path }); i >= 0 {
			return s.withOtherParts(candidates[i], candidates)
		}
	}
	candidates = preferring(candidates, func(v *save) bool { return !v.top.isOutput })
	if len(candidates) == 0 {
		return s.looseState()
	}
	candidates = preferring(candidates, func(v *save) bool { return !v.top.isTemporary })
	highest := slices.MaxFunc(candidates, func(a, b *save) int { return int(a.rank - b.rank) }).rank
	candidates = filter(candidates, func(v *save) bool { return v.rank == highest })
	return s.withOtherParts(newestOf(withoutExports(candidates)), candidates)
}

// preferring keeps those for which something holds, unless that is none.
func preferring(saves []*save, holds func(*save) bool) []*save {
	if preferred := filter(saves, holds); preferred != nil {
		return preferred
	}
	return saves
}

func (v *save) isSpare() bool {
	return v.top.isSpare || (v.series == "" && v.top.parent != nil && v.top.parent.isSpare && !v.top.hasStep)
}

// withoutExports drops the copies that are smaller than the job's usual save, as they hold the weights alone.
func withoutExports(saves []*save) []*save {
	isNumbered := func(v *save) bool { return v.top.hasNumber && v.series != "" }
	usual := preferring(preferring(saves, not((*save).isSpare)), isNumbered)
	model := usual[len(usual)-1]
	return filter(saves, func(v *save) bool {
		isUsual := v.isSpare() == model.isSpare() && isNumbered(v) == isNumbered(model)
		return isUsual || named(lastName)(v.top) || isAsLarge(totalSize(v.files), totalSize(model.files))
	})
}

// newestOf takes, of the copies of one step, the one called last, and a spare one only if there is no other.
func newestOf(saves []*save) *save {
	newest := saves[len(saves)-1]
	if !newest.isSpare() && newest.top.hasNumber && !slices.ContainsFunc(saves, func(v *save) bool { return named(lastName)(v.top) }) {
		return newest
	}
	copies := filter(saves, func(v *save) bool { return newest.written.Sub(v.written) < sameSaveTime })
	// A series that has gone on twice since has left the one called last behind.
	stepsSince := func(v *save) int {
		return len(filter(copies, func(o *save) bool { return o.series == newest.series && o.written.After(v.written) }))
	}
	copies = preferring(copies, func(v *save) bool { return named(lastName)(v.top) && stepsSince(v) < 2 })
	copies = preferring(copies, not((*save).isSpare))
	return copies[len(copies)-1]
}

// withOtherParts widens a save that is one part of a checkpoint, such as model/ beside optimizer/, to the directory that holds them all.
func (s *survey) withOtherParts(v *save, candidates []*save) *save {
	home := func(v *save) *node {
		if v.top.IsDir() {
			return v.top
		}
		return v.top.parent
	}
	own := home(v)
	if own.parent == nil || !named(partName)(own) || v.rank == rankCommitted {
		return v
	}
	whole := &save{layout: layoutUnknown, rank: v.rank, top: own.parent, resume: own.parent, written: v.written}
	homes := map[*node]bool{}
	for _, other := range candidates {
		if dir := home(other); dir.parent == own.parent && named(partName)(dir) {
			whole.files, homes[dir] = append(whole.files, other.files...), true
		}
	}
	if len(homes) == 1 {
		return v
	}
	whole.verified = s.stage == succeeded
	return whole
}

// looseState is the last resort: all that the job has in its checkpoint directory but logs and settings.
func (s *survey) looseState() *save {
	files := filter(s.files, func(n *node) bool { return n.inCheckpoints() && n.role <= roleResult && !s.isLeftOut(n) })
	if s.Commits || files == nil {
		return nil
	}
	// A file that waits for its final name is not yet state, unless the job has no other.
	if kept := filter(files, func(n *node) bool { return !n.isTemporary }); kept != nil {
		files = kept
	}
	v := &save{layout: layoutUnknown, rank: rankLoose, top: s.checkpoints, files: files, written: lastWritten(files)}
	if state := filter(files, isState); state != nil {
		changed := filter(state, s.isUnsaved)
		v.resume, v.verified = v.top, s.isRepeated(changed) && all(changed, isProvedFile)
	}
	v.verified = v.verified || s.stage == succeeded
	return v
}

// defines reports whether a file is one of those that make a checkpoint what it is.
func (s *survey) defines(v *save, file *node) bool {
	switch {
	case v.rank == rankLoose || v.series == "":
		// What a failing job drops beside its state, such as a report of the error, is no new checkpoint.
		return s.stage != failed || !file.late || file.rewrites > 0 || file.grew || s.saved.path == ""
	case file.role == roleLog:
		return false
	default:
		return v.evidence == nil || !file.born.After(v.evidence.written.Add(settleTime))
	}
}

// describe puts a save in the words of package snapshot.
func (s *survey) describe(v *save) snapshot.Checkpoint {
	c := snapshot.Checkpoint{
		Path: v.top.relative(), Layout: v.layout, Unverified: !v.verified, WrittenAt: v.written,
		Numbered: digits.MatchString(withoutRank(v.top.relative())), Loose: v.rank == rankLoose, Proved: v.rank >= rankFramework,
	}
	if v.resume != nil {
		c.Resume = v.resume.relative()
	}
	c.Appended = c.Loose && all(filter(v.files, s.isUnsaved), func(n *node) bool { return n.isAppended() || n.rewrites == 0 })
	if v.top.IsDir() {
		c.Members = []string{c.Path}
	}
	for _, file := range v.files {
		if !isBelow(file, v.top) || !v.top.IsDir() {
			c.Members = append(c.Members, file.relative())
		}
	}
	if s.Grouped {
		ranked := rankName.MatchString(c.Path) || slices.ContainsFunc(v.files, func(n *node) bool { return rankName.MatchString(n.Name()) })
		// These count their ranks.
		c.Complete = v.lacks == nil && slices.Contains([]string{layoutTrainer, layoutDistributed, layoutDeepSpeed, layoutLightning}, v.layout)
		c.Partial = v.lacks != nil || (ranked && !c.Complete && !c.Loose)
	}
	if lacks := v.lacks; lacks != nil {
		c.Lacks = func(names []string) error {
			if lacks.met(names) {
				return nil
			}
			return lacks
		}
	}
	return c
}
