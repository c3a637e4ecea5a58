//go:build linux

package watch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/snapshot"
)

func TestNoSnapshotFallsBetweenFilesThatAreSavedInTurn(t *testing.T) {
	type pair struct {
		first, second func(step int) script
	}
	fixed := func(how func(name, content string) script, name string, content func(int) string) func(int) script {
		return func(step int) script { return how(name, content(step)) }
	}
	numbered := func(format string) func(int) script {
		return func(step int) script { return write(fmt.Sprintf(format, step), tensors(step)) }
	}
	text := func(step int) string { return fmt.Sprint("step ", step) }
	stories(t, map[string]pair{
		"in place":         {fixed(write, "model.pt", tensors), fixed(write, "optimizer.pt", tensors)},
		"by rename":        {fixed(replace, "a.pkl", text), fixed(replace, "b.pkl", text)},
		"a counter":        {fixed(write, "model.pt", tensors), fixed(write, "step.txt", text)},
		"ranks":            {fixed(write, "rank0.pt", tensors), fixed(write, "rank1.pt", tensors)},
		"two directories":  {fixed(write, "model/a.pt", tensors), fixed(write, "optim/a.pt", tensors)},
		"numbered files":   {numbered("model_%d.pt"), numbered("optim_%d.pt")},
		"in a directory":   {numbered("step-%d/model.pt"), numbered("step-%d/optim.pt")},
		"a tracker's file": {numbered("step-%d/model.pt"), func(step int) script { return write("latest.txt", fmt.Sprint(step)) }},
	}, func(t *testing.T, _ *job, c pair) {
		for _, gap := range []time.Duration{0, 20 * time.Second} {
			j := newJob(t).play(c.first(1)).wait(gap).play(c.second(1)).wait(15 * time.Second)
			whole := j.contents()
			j.play(c.first(2)).wait(5 * time.Minute)
			assert.Equal(t, whole, j.resume().contents(), "at a power cut")
			j.play(c.second(2)).wait(5 * time.Second)
			whole = j.contents()

			next := j.resume()
			assert.Equal(t, whole, next.contents())
			assert.Empty(t, next.play(c.first(3)).rest().preempt().saved(), "the order is known after a restore, and holds at a notice")
		}
	})
}

func TestAFirstFileMayHaveMoreToCome(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		assert.True(t, j.play(files("model.pt")).wait(time.Second).announced[0].Unverified)
		assert.False(t, j.play(write("model.pt", tensors(2))).wait(time.Second).announced[0].Unverified)
	})
}

func TestAFileThatOnlySomeSavesWriteHoldsUpOneAtMost(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(files("ckpt.pt", "best.pt", "vocabulary.dat")).rest()
		for step := 2; step < 5; step++ {
			j.play(write("ckpt.pt", tensors(step))).wait(time.Second)
			if step > 2 {
				assert.Equal(t, tensors(step), j.resume().contents()["ckpt.pt"])
			}
		}
	})
}

func TestAFileThatComesLaterInTheJobAndEarlierInASave(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		for step := 1; step < 5; step++ {
			if step > 1 {
				j.play(write("score.txt", fmt.Sprint(step)))
			}
			j.play(write("model.pt", tensors(step))).wait(time.Second).play(write("optimizer.pt", tensors(step))).wait(5 * time.Second)
		}
		whole := j.contents()
		assert.Equal(t, whole, j.play(write("score.txt", "5"), write("model.pt", tensors(5))).rest().resume().contents())
	})
}

func TestACounterThatIsMadeFirstAndWrittenLast(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(write("step.txt", "0")).wait(5 * time.Second)
		for step := 1; step < 4; step++ {
			j.play(write("model.pt", tensors(step))).wait(time.Second).play(write("step.txt", fmt.Sprint(step))).wait(5 * time.Second)
		}
		whole := j.contents()
		assert.Equal(t, whole, j.play(write("model.pt", tensors(4))).rest().resume().contents())
	})
}

func TestTheMomentIsTheEndOfTheSave(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(open(out+"history.csv", os.O_WRONLY|os.O_APPEND))
		for step := 1; step <= 13; step++ {
			j.play(put(out+"history.csv", fmt.Sprintln(step)))
			if step%5 == 0 {
				j.play(write("ckpt.pt", tensors(step)))
			}
			j.wait(time.Second)
		}
		rows := j.rest().preempt().resume().contents()[out+"history.csv"]
		assert.Len(t, strings.Fields(rows), 10, "a job that goes on at step 11 writes no row twice")
	})
}

func TestWhatFollowsASaveIsAddedToIt(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(committedSave("step-1")).rest().play(committedSave("step-2")).rest()
		first := j.announced[0]
		j.play(files(out+"shard-2", "best/model.pt", "step-2/score")).rest()
		assert.Equal(t, j.contents(), j.resume().contents())
		assert.Equal(t, []string{"step-2", "step-1"}, j.saved())
		assert.Equal(t, first.Prefix, j.announced[0].Amends)
		assert.Equal(t, first.WrittenAt, j.announced[0].WrittenAt)
		assert.Empty(t, j.objects(first.Prefix))
	})
}

func TestTheLastCheckpointOutlastsItsRemoval(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(files("notes.txt"), accelerateSave(1).script).rest()
		whole := j.contents()
		j.play(unlink("checkpoints/checkpoint_1/optimizer.bin")).rest().play(unlink("checkpoints/checkpoint_1")).wait(time.Second)
		j.play(accelerateSave(2).script[:9]).rest().preempt()
		assert.Equal(t, whole, j.resume().contents())
	})
}

func TestAPointerToAnUnfinishedSaveIsNotSaved(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(write("latest", "run-7b/checkpoint-1"), trainerSave(1).script).rest()
		whole := j.contents()
		j.play(write("latest", "run-7b/checkpoint-2"), trainerSave(2).script[:20]).wait(time.Minute).preempt()
		assert.Equal(t, whole, j.resume().contents())
	})
}

func TestOpenFiles(t *testing.T) {
	type file struct {
		job script
		// want is what comes back of the file, or "-".
		name, want string
	}
	appending, database := os.O_WRONLY|os.O_APPEND, "SQLite format 3\x00"
	rows := func(name string, flags int) script { return slices.Concat(open(name, flags), put(name, "1\n2\n3")) }
	stories(t, map[string]file{
		"rows that are appended":       {rows("rows.jsonl", appending), "rows.jsonl", "1\n2\n"},
		"rows in a file opened afresh": {rows(out+"rows.csv", os.O_WRONLY), out + "rows.csv", "1\n2\n"},
		"a finished file is never cut": {appendTo("rows.txt", "1\n2\n3"), "rows.txt", "1\n2\n3"},
		"records that are appended":    {slices.Concat(open("a.bin", appending), put("a.bin", "\x00\n\x01")), "a.bin", "\x00\n\x01"},
		"a result":                     {begin(out+"video.dat", "\x00\x01\x02\x03"), out + "video.dat", "-"},
		"a document":                   {begin(out+"report.json", "{\n\"a\": 1,\n\"b\": 2\n}"), out + "report.json", "-"},
		"the next of a series":         {slices.Concat(files(out+"part-1.csv"), rows(out+"part-2.csv", os.O_WRONLY)), out + "part-2.csv", "-"},
		"a database":                   {slices.Concat(open("db", os.O_RDWR), put("db", database+"old"), putAt("db", 16, "new")), "db", database + "new"},
		"an array that is filled in":   {slices.Concat(open(out+"x", os.O_RDWR), put(out+"x", "\x00\x00"), putAt(out+"x", 0, "a")), out + "x", "a\x00"},
	}, func(t *testing.T, j *job, c file) {
		j.play(c.job, committedSave("step-1")).rest()
		for _, next := range []*job{j.resume(), j.play(committedSave("step-2")).preempt().resume()} {
			found, there := next.contents()[c.name]
			if !there {
				found = "-"
			}
			assert.Equal(t, c.want, found)
		}
	})
}

func TestRowsAloneAreSavedAsTheyCome(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		for row := range 100 {
			j.play(appendTo("predictions.jsonl", fmt.Sprintf("{\"id\": %d}\n", row))).wait(100 * time.Millisecond)
		}
		assert.Greater(t, strings.Count(j.resume().contents()["predictions.jsonl"], "\n"), 70, "at a power cut")
		assert.Equal(t, j.contents(), j.preempt().resume().contents())
		assert.False(t, j.announced[0].NoProgress)
	})
}

func TestAFileThatIsReplacedAllTheTimeIsSaved(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		for step := range 100 {
			j.play(replace("state.pkl", fmt.Sprint(step))).wait(100 * time.Millisecond)
		}
		require.NotEmpty(t, j.announced)
		assert.False(t, j.announced[0].Unverified)
	})
}

func TestADatabaseIsCopiedWhileTheJobIsFrozen(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		pages := strings.Repeat("\x00", 2*memoryForCopies)
		j.play(open(out+"db", os.O_RDWR), put(out+"db", pages))
		j.duringUpload(putAt(out+"db", 0, "first"), putAt(out+"db", len(pages)-4, "last"))
		j.unseen(committedSave("step-1")).wait(100 * time.Millisecond)
		assert.Equal(t, 1, j.freezes)
		assert.Equal(t, strings.Count(pages, "\x00"), strings.Count(j.resume().contents()[out+"db"], "\x00"))
	})
}

func TestWhatAJobLeavesAtItsEnd(t *testing.T) {
	type ending struct {
		outcome        snapshot.Outcome
		before, signal script
		saved          string
		unverified     bool
	}
	whole, half := files("step-2/model.pt", "step-2/optim.dat"), files("step-2/model.pt")
	stories(t, map[string]ending{
		"a save that the signal cut off":   {snapshot.Stopped, half, nil, "step-1", true},
		"a file that the signal cut off":   {snapshot.Stopped, slices.Concat(half, begin("step-2/optim.dat", "\x00\x01")), nil, "step-1", true},
		"a save just before the signal":    {snapshot.Stopped, whole, nil, "step-2", false},
		"a save on the signal":             {snapshot.Stopped, nil, whole, "step-2", true},
		"less than usual on the signal":    {snapshot.Stopped, nil, half, "step-2", true},
		"tensors cut short on the signal":  {snapshot.Stopped, nil, slices.Concat(begin("step-2/model.pt", tensors(2)), files("step-2/optim.dat")), "step-1", true},
		"a commit on the signal":           {snapshot.Stopped, nil, slices.Concat(half, commit("step-2")), "step-2", false},
		"half a save before a crash":       {snapshot.Failed, half, nil, "step-1", true},
		"a whole one":                      {snapshot.Failed, whole, nil, "step-2", true},
		"less than usual before a success": {snapshot.Succeeded, half, nil, "step-2", false},
		"nothing new before a success":     {snapshot.Succeeded, nil, nil, "step-1", false},
	}, func(t *testing.T, j *job, c ending) {
		j.play(files("step-1/model.pt", "step-1/optim.dat")).rest().unseen(c.before)
		err := j.end(c.outcome, c.signal)
		assert.Equal(t, c.saved, j.announced[0].Path)
		assert.Equal(t, c.unverified, j.announced[0].Unverified)
		assert.Equal(t, c.saved == "step-2", slices.Contains(j.resume().names(), "step-2/model.pt"))
		if c.outcome == snapshot.Succeeded {
			assert.NoError(t, err)
		}
	})
}

func TestSuccessOverrulesNoLayout(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		err := j.play(trainerSave(1).script).rest().play(trainerSave(2).script[:25]).end(snapshot.Succeeded)
		require.NoError(t, err)
		assert.Contains(t, strings.Join(j.warnings, ""), `"run-7b/checkpoint-2" is unfinished`)
		assert.Equal(t, []string{"run-7b/checkpoint-1"}, j.saved())
	})
}

func TestAResultThatIsWrittenAfterTheSignalMakesTheSnapshotUnverified(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		j.play(committedSave("step-1")).rest().preempt(files(out+"flushed.dat"), write(out+"cut.json", `{"a": `))
		assert.Equal(t, []string{out + "flushed.dat", "step-1/state"}, j.resume().names())
		require.Len(t, j.announced, 2, "the way back")
		assert.Equal(t, []bool{true, false}, []bool{j.announced[0].Unverified, j.announced[1].Unverified})
	})
}

func TestTheSameBytesAreNoProgress(t *testing.T) {
	story(t, func(t *testing.T, j *job) {
		assert.False(t, j.play(files("ckpt.pt")).rest().announced[0].NoProgress)
		next := j.resume().play(files("ckpt.pt", "run-20260102/config.yaml"), appendTo("train.log", "again\n")).rest()
		assert.True(t, next.announced[0].NoProgress)
		assert.Equal(t, j.announced[0].Prefix, next.announced[0].Amends)
		assert.False(t, next.play(write("ckpt.pt", tensors(2))).rest().announced[0].NoProgress)
	})
}

func TestAJobWithNothingDurableIsToldWhyWhileItRuns(t *testing.T) {
	stories(t, map[string]script{
		`"ckpt.pt" is open for writing`: write("ckpt.pt", tensors(1))[:3],
		`"ckpt.pt" is cut short`:        write("ckpt.pt", tensors(1)[:40]),
		"did not reach the end":         trainerSave(1).script[:25],
	}, func(t *testing.T, j *job, calls script) {
		j.play(calls).wait(time.Minute)
		require.Len(t, j.warnings, 1)
		assert.Contains(t, j.warnings[0], "nothing in MAYFLY_CHECKPOINT_DIR")
		assert.Contains(t, strings.ReplaceAll(j.warnings[0], " ", "_"), t.Name()[strings.IndexByte(t.Name(), '/')+1:])
	})
}
