//go:build linux

package watch

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Each job saves four times and keeps two, removing the files of the oldest in a random order.
func fourSaves(f framework) (saves []*recipe, steps []script) {
	random := rand.New(rand.NewPCG(1, uint64(len(f.layout))))
	for i, step := range []int{8, 9, 10, 11} {
		saves = append(saves, f.save(step))
		steps = append(steps, saves[i].script)
		if i >= 2 {
			steps[i] = slices.Concat(steps[i], rotation(random, saves[i-2], saves[i]))
		}
	}
	return saves, steps
}

// The job stalls after every system call, for long enough that stillness proves nothing.
func TestNoStallInAWriteSequenceSavesATornCheckpoint(t *testing.T) {
	skipIfShort(t)
	stories(t, frameworks, func(t *testing.T, j *job, f framework) {
		saves, steps := fourSaves(f)
		judged, reached := "", -1
		for _, calls := range steps {
			for _, call := range calls {
				j.play(script{call}).idle(time.Second).idle(quietTime)
				if len(j.announced) > 0 && j.announced[0].Prefix != judged {
					judged = j.announced[0].Prefix
					which := restoredSave(j, f, saves)
					require.GreaterOrEqual(t, which, reached, "an older checkpoint replaced a newer one")
					reached = which
				}
			}
		}
		assert.Equal(t, len(saves)-1, reached)
		assert.False(t, j.announced[0].Unverified)
	})
}

func TestNoKillInAWriteSequenceSavesATornCheckpoint(t *testing.T) {
	skipIfShort(t)
	stories(t, frameworks, func(t *testing.T, _ *job, f framework) {
		saves, steps := fourSaves(f)
		// The first save has no other to be measured by, and the third is the first that rotates.
		for _, save := range []int{0, 2} {
			for cut := range len(steps[save]) + 1 {
				j := newJob(t)
				for _, calls := range steps[:save] {
					j.unseen(calls).wait(0).idle(quietTime + time.Second)
				}
				j.unseen(steps[save][:cut]).preempt()
				which := -1
				if len(j.announced) > 0 {
					which = restoredSave(j, f, saves)
				}
				require.GreaterOrEqual(t, which, save-1, "call %d of save %d", cut, save)
				if cut == len(steps[save]) && f.layout != layoutUnknown {
					require.Equal(t, save, which)
				}
				j.watcher.Close()
			}
		}
	})
}

func rotation(random *rand.Rand, old, newest *recipe) (steps script) {
	names := slices.Sorted(maps.Keys(old.files))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		if _, inUse := newest.files[name]; !inUse {
			steps = append(steps, unlink(name)...)
		}
	}
	return steps
}

// restoredSave restores the newest snapshot, and returns which of the saves it resumes, to the byte. Nothing of a later one
// may be there. Only the first save can pass for whole when it is not, and is then unverified: that gives -1.
func restoredSave(j *job, f framework, saves []*recipe) int {
	next := j.resume()
	defer next.watcher.Close()
	found := next.contents()
	which := -1
	for i, v := range saves {
		if all(slices.Collect(maps.Keys(v.files)), func(name string) bool { return found[name] == v.files[name] }) {
			which = i
		}
	}
	if which < 0 {
		require.True(j.t, j.announced[0].Unverified || j.announced[0].Layout == protocol.LayoutNone, "a torn checkpoint was restored: %q", next.names())
		require.Subset(j.t, slices.Collect(maps.Keys(saves[0].files)), filter(next.names(), isOfASave), "only the first can be unverified")
		return which
	}
	for _, later := range saves[which+1:] {
		for name := range later.files {
			_, isOwn := saves[which].files[name]
			_, isThere := found[name]
			require.True(j.t, isOwn || !isThere, "%s is of a save that was not finished", name)
		}
	}
	assert.Equal(j.t, saves[which].resume, next.restored.Resume)
	assert.Equal(j.t, f.layout, j.announced[0].Layout)
	return which
}

func isOfASave(name string) bool {
	return !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, ".tmp")
}
