//go:build linux

package watch

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

// rounds plays a job's steps, a few seconds apart.
func rounds(first, last int, step func(n int) script) (calls script) {
	for n := first; n <= last; n++ {
		calls = slices.Concat(calls, step(n), script{func(j *job) { j.wait(3 * time.Second) }})
	}
	return calls
}

func cursor(n int) script { return replace("cursor", fmt.Sprint(n)) }

func TestNothingThatASavedFileCountsOnIsLeftOut(t *testing.T) {
	stream := func(name, row string, save func(int) script) script {
		return slices.Concat(open(name, os.O_WRONLY|os.O_TRUNC), rounds(1, 3, func(n int) script { return slices.Concat(put(name, row), save(n)) }))
	}
	stories(t, map[string]script{
		"records in a file that stays open": stream(out+"rows.gz", "\x1f\x00", cursor),
		"rows in the second shard": slices.Concat(stream(out+"part-0.jsonl", "{}\n", cursor), closeFile(out+"part-0.jsonl"),
			open(out+"part-1.jsonl", os.O_WRONLY), put(out+"part-1.jsonl", "{}\n"), cursor(4)),
		"rows whose cursor is YAML":                  stream(out+"rows.csv", "1\n", func(n int) script { return write("progress.yaml", fmt.Sprint("row: ", n)) }),
		"a file that was made empty and then filled": slices.Concat(write(out+"video", ""), later, stream(out+"video", "\x00", cursor)),
		"results whose scratch file is gone": slices.Concat(files(out+"scene_1/a", out+"scene_2/a", out+"scene_2/scratch"), cursor(1), later,
			unlink(out+"scene_2/scratch"), cursor(2)),
		"a smaller folder in a ledger": slices.Concat(files("doc_1/page_1", "doc_1/page_2"), appendTo("done.txt", "doc_1\n"), later,
			files("doc_2/page_1"), appendTo("done.txt", "doc_2\n")),
		"a smaller save that YAML names": slices.Concat(files("step_1/m.pt", "step_1/warmup.dat"), write("latest.yaml", "step: 1"), later,
			files("step_2/m.pt"), write("latest.yaml", "step: 2")),
		"the next round's folder": rounds(1, 3, func(n int) script {
			return slices.Concat(files(fmt.Sprintf("iter_%d/m.pt", n)), cursor(n+1), files(fmt.Sprintf("iter_%d/config.yaml", n+1)))
		}),
		"what follows a clearing up": slices.Concat(files("best.pt"), later, files("epoch_1.pt", "epoch_2.pt"), later,
			unlink("epoch_1.pt"), unlink("epoch_2.pt"), files("rows.jsonl")),
	}, func(t *testing.T, j *job, calls script) {
		assert.Equal(t, j.play(calls).wait(time.Minute).contents(), j.resume().contents())
	})
}

func TestAStreamThatIsBegunAnewDoesNotCostTheLastSave(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j = j.play(write(out+"video", "\x00\x00"), cursor(1)).rest().resume()
		j.play(open(out+"video", os.O_WRONLY|os.O_TRUNC), rounds(2, 4, func(n int) script { return slices.Concat(put(out+"video", "\x00"), cursor(n)) }))
		assert.Equal(t, j.contents(), j.preempt().resume().contents())
	})
}

func TestALedgerCountsOnAFolderOfTheSameClockTick(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(files("doc_1/page_1", "doc_1/page_2"), appendTo("done.txt", "1\n"), later, files("doc_2/page_1"))
		j.unseen(appendTo("done.txt", "2\n")).touch("doc_2/page_1", "done.txt")
		assert.Equal(t, j.wait(time.Minute).contents(), j.resume().contents())
	})
}

func TestAnOpenResultCostsNotItsNeighbours(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(files(out+"book_1/a", out+"book_2/a"), begin(out+"book_2/b", "\x00\x00"), cursor(1)).wait(time.Minute)
		assert.Equal(t, []string{out + "book_1/a", out + "book_2/a", "cursor"}, j.resume().names())
	})
}

func TestAResultThatAHandlerOnlyFlushesIsLeftOut(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(files(out+"part-1.csv"), cursor(1)).rest().play(open(out+"part-2.csv", os.O_WRONLY)).preempt(put(out+"part-2.csv", "half\n"))
		assert.Equal(t, []string{out + "part-1.csv", "cursor"}, j.resume().names())
	})
}

func TestRowsStillComeBeforeTheSaveAfterARestore(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		step := func(n int) script {
			return slices.Concat(appendTo(out+"rows.csv", fmt.Sprintln(n)), write(fmt.Sprintf("step_%d.pt", n), tensors(n)))
		}
		next := j.play(rounds(1, 3, step)).resume().play(rounds(4, 6, step))
		whole := next.contents()
		assert.Equal(t, whole, next.play(appendTo(out+"rows.csv", "7\n")).rest().resume().contents())
	})
}

func TestAnOrderThatIsSeenTwiceHoldsWhateverTheNamesAndPlaces(t *testing.T) {
	type pair struct {
		first, second string
		start         script
	}
	stories(t, map[string]pair{
		"YAML":                       {"model.pt", "state.yaml", nil},
		"a spare's name":             {"policy.pt", "old_policy.pt", nil},
		"the second in the output":   {"cursor", out + "total", nil},
		"the first in the output":    {out + "total", "cursor", nil},
		"made in the opposite order": {"model.pt", "optimizer.pt", files("optimizer.pt", "model.pt")},
	}, func(t *testing.T, j *job, c pair) {
		pause := script{func(j *job) { j.wait(2 * time.Second) }}
		j.play(c.start, pause, rounds(1, 4, func(n int) script {
			return slices.Concat(write(c.first, tensors(n)), pause, write(c.second, tensors(n)))
		})).rest()
		whole := j.contents()
		j.play(write(c.first, tensors(5)), files(out+"another result")).wait(time.Minute).preempt()
		assert.Equal(t, whole, j.resume().contents())
	})
}

func TestANumberInAFoldersNameHidesNoOrder(t *testing.T) {
	stories(t, map[string]bool{"in the first attempt": false, "after a restore": true}, func(t *testing.T, j *job, restore bool) {
		j.play(write("run_v2/weights.dat", "\x001"), write("run_v2/adam.dat", "\x001")).wait(time.Minute)
		first := j.announced[0]
		if restore {
			j = j.resume()
		}
		whole := j.contents()
		j.play(write("run_v2/weights.dat", "\x002")).wait(time.Minute).preempt()
		assert.Equal(t, whole, j.resumeFrom(append(j.announced, first)[0]).contents())
	})
}

func TestAJobThatRemovesEachSaveBeforeTheNextIsSaved(t *testing.T) {
	stories(t, map[string]string{"step": "step-%d", "another word": "save-%d"}, func(t *testing.T, j *job, format string) {
		dir := func(n int) string { return fmt.Sprintf(format, n) }
		j.play(rounds(1, 4, func(n int) script {
			return slices.Concat(unlink(dir(n-1)), files(dir(n)+"/model.pt", dir(n)+"/optimizer.pt"))
		}))
		whole := j.contents()
		assert.Equal(t, whole, j.play(unlink(dir(4)), files(dir(5)+"/model.pt")).wait(time.Minute).preempt().resume().contents())
	})
}

func TestKeepNewestKeepsResultsAndTheBestThatALogNames(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.KeepNewest = true
		j.play(files("answers_1.txt", "answers_2.txt")).rest()
		assert.Equal(t, j.names(), j.resume().names())
		j.play(files("epoch_1.pt", "epoch_2.pt"), write("metrics.json", `{"best": "epoch_1.pt"}`), files("epoch_3.pt")).rest()
		assert.Equal(t, []string{"answers_1.txt", "answers_2.txt", "epoch_1.pt", "epoch_3.pt", "metrics.json"}, j.resume().names())
	})
}

func TestANodesLaterSavesAreLeftOutOrKeptForItAlone(t *testing.T) {
	type node struct {
		later script
		again bool
		own   []string
	}
	stories(t, map[string]node{
		"one step ahead":          {files("step-2/shard1.pt"), true, nil},
		"with a pointer to it":    {slices.Concat(files("step-2/shard1.pt"), write("latest.json", `{"step": 2}`)), false, []string{"latest.json", "step-2", "step-2/shard1.pt"}},
		"when the leader is done": {files("step-2/shard1.pt", "step-3/shard1.pt"), true, []string{"step-2", "step-2/shard1.pt", "step-3", "step-3/shard1.pt"}},
	}, func(t *testing.T, j *job, c node) {
		j.unseen(files("step-1/shard1.pt"), c.later)
		time.Sleep(time.Minute)
		view := j.watcher.Look(&snapshot.Checkpoint{Path: "step-1", Layout: layoutUnknown, Numbered: true, Again: c.again})
		require.Equal(t, snapshot.PartFinished, view.Part)
		var own, shared []string
		for _, entry := range j.watcher.last.entries() {
			if entry.Own {
				own = append(own, entry.Path[len(snapshot.CheckpointDir)+1:])
			} else if entry.Mode.IsRegular() {
				shared = append(shared, entry.Path)
			}
		}
		assert.Equal(t, c.own, own)
		assert.Equal(t, []string{"checkpoints/step-1/shard1.pt"}, shared)
		assert.Equal(t, c.own != nil, view.Doubted)
	})
}

func TestOtherNodesShardsAreNoMeasureForThisOnes(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		next := j.play(files("step-1/shard0.pt", "step-1/shard1.pt")).rest().resume()
		next.watcher.Close()
		next.restored.Borrowed = map[string]bool{"checkpoints/step-1/shard1.pt": true}
		assert.Equal(t, []string{"step-2"}, next.start().play(files("step-2/shard0.pt")).rest().saved())
	})
}
