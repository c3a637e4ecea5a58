package importer

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/spec"
)

// stage is a conversion's place in a SkyPilot pipeline. It is zero for a task on its own.
type stage struct {
	id, after string
	// storage says, by the name of a bucket or a volume, where an earlier stage left what it wrote there.
	storage map[string]keptStorage
}

type keptStorage struct{ stageID, folder string }

// importPipeline makes a job of each task, which waits for the one before. id starts their IDs.
func importPipeline(documents []spec.Tree, id string) (Result, error) {
	header := newConversion()
	name := "pipeline"
	if root := header.wrap(documents[0], ""); !root.has("run", "setup", "resources") && root.has("name", "execution") {
		name = cmp.Or(root.get("name").text(), name)
		if execution := root.get("execution"); execution.word() == "parallel" {
			header.refuse(execution, "these tasks run together and reach each other by name; only a pipeline can be imported")
			return Result{}, header.refusal()
		}
		root.noteUnread()
		documents = documents[1:]
	}

	whole := Result{From: SkyPilot, Notes: header.notes}
	var ids, pages []string
	var problems spec.Problems
	place := stage{storage: map[string]keptStorage{}}
	for i, document := range documents {
		c := newConversion()
		root := c.wrap(document, "")
		if tool := toolOf(root); tool != "" && tool != SkyPilot {
			return Result{}, spec.Problems{{Line: document.Line, Message: "only a SkyPilot file can hold several tasks; import this one on its own"}}
		}
		place.after = place.id
		place.id = stageID(cmp.Or(id, name), root.get("name").peek(), i+1, ids)
		ids = append(ids, place.id)
		c.stage = place
		result, err := c.convert(root)
		if refusals, refused := errors.AsType[spec.Problems](err); refused {
			for _, problem := range refusals {
				problem.Line = cmp.Or(problem.Line, document.Line)
				problems = append(problems, problem)
			}
		}
		pages = append(pages, result.YAML)
		whole.Jobs = append(whole.Jobs, result.Job)
		whole.Notes = append(whole.Notes, result.Notes...)
	}
	if len(problems) > 0 {
		return Result{}, problems
	}
	whole.Notes = append(whole.Notes, spec.Problem{
		Message: fmt.Sprintf("the stages are the jobs %s. An ID runs once, so for another run import again with --id", strings.Join(ids, ", ")),
	})
	whole.Job, whole.YAML, whole.Notes = whole.Jobs[0], strings.Join(pages, "---\n"), byLine(whole.Notes)
	return whole, nil
}

var notInID = regexp.MustCompile(`[^a-z0-9_]+`)

// stageID joins the pipeline's name and the task's. Its number stands in for a name that will not do.
func stageID(pipeline, task string, number int, taken []string) string {
	const room = 50 // Of an ID's 63 characters, the rest are for the number.
	tidy := func(name string) string {
		return strings.Trim(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-_")
	}
	pipeline = cmp.Or(tidy(pipeline), "pipeline")
	id := pipeline + "-" + tidy(task)
	if tidy(task) == "" || !spec.ValidID(id) {
		id = fmt.Sprintf("%.*s-%d", room, pipeline, number)
	}
	for n := number; slices.Contains(taken, id); n++ {
		id = fmt.Sprintf("%.*s-%d", room, id, n)
	}
	return id
}

// inheritFunction leaves alone a folder that was restored after a preemption, as that is newer.
// The marker is saved with a copy that was cut short, so that the next attempt makes it again.
const inheritFunction = `start_from() {  # copies the folder $1 into $2, once
  [ -z "$(ls -A "$2/")" ] || [ -e "$2/.copy-unfinished" ] || return 0
  touch "$2/.copy-unfinished"
  cp -Rf "$1/." "$2/"
  rm "$2/.copy-unfinished"
}`

// inherit starts a folder with what an earlier stage left in the same storage, and returns that stage's ID, if there is one.
func (c *conversion) inherit(storage, folder string) string {
	if c.stage.id == "" || storage == "" {
		return ""
	}
	earlier, found := c.stage.storage[storage]
	if found && earlier.stageID == c.stage.id {
		return ""
	}
	c.stage.storage[storage] = keptStorage{c.stage.id, strings.TrimPrefix(folder, writtenDir+"/")}
	if !found {
		return ""
	}
	input := path.Join(attachedDir, "stage-"+earlier.stageID)
	put(&c.job.Inputs, input, "job:"+earlier.stageID)
	c.job.After = appendNew(c.job.After, earlier.stageID)
	c.preparations = append(appendNew(c.preparations, inheritFunction), "start_from "+quote(path.Join(input, earlier.folder), folder))
	return earlier.stageID
}
