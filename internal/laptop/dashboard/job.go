package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"mayfly.dev/mayfly/internal/core/array"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// jobDetail is what a job's page is made from.
type jobDetail struct {
	missing     bool
	status      job.Status
	runners     []job.View
	unreadLanes int
	tasks       []array.TaskLine
}

func (s *Server) readJob(ctx context.Context, id string) (d jobDetail, err error) {
	if d.status, err = s.cloud.Status(ctx, id); errors.Is(err, client.ErrNoJob) {
		return jobDetail{missing: true}, nil
	}
	if err == nil {
		d.runners, d.unreadLanes, err = s.cloud.Runners(ctx, id, mostTimelineRows)
	}
	if err == nil && d.status.Tasks != nil {
		d.tasks, err = s.cloud.Tasks(ctx, id)
	}
	return d, err
}

// jobPage has no Job until that has been read.
type jobPage struct {
	frame
	ID      string
	Missing bool
	Job     *jobRow
	// Array is the one that a task belongs to.
	Array string
	// Original is the first run, for the retry of a retry.
	Original string
	Timeline *timeline
	Tasks    *taskTable
	Usage    *usagePanel
	Log      logChoice
}

func (s *Server) serveJob(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	page := jobPage{frame: s.frame(r, clip(80, id)), ID: id, Missing: !spec.ValidReference(id)}
	var err error
	if !page.Missing {
		awaitDetail, awaitUsage := s.detail.ask(id), s.usage.ask(id)
		detail := awaitDetail()
		err = page.fill(detail, awaitUsage())
		if detail.value.status.Tasks != nil {
			page.Tasks = s.taskTable(page.frame, detail.value.tasks)
		}
	}
	status := http.StatusOK
	if page.Missing {
		status = http.StatusNotFound
	}
	render(w, status, "job.html", page, err)
}

func (p *jobPage) fill(detail reading[jobDetail], usage reading[utilisation]) (err error) {
	d := detail.value
	if p.Missing, p.freshness = d.missing && !detail.old(), freshnessOf(detail.health); d.missing || !detail.known() {
		return nil
	}
	if !errors.Is(usage.err, client.ErrNoJob) { // That was read before the job came.
		p.freshness = freshnessOf(detail.health, usage.health)
	}
	p.Job, p.Log = new(rowOf(&d.status)), logChoiceOf(p.frame, d.status)
	if task, isTask := spec.ParseTask(d.status.ID); isTask {
		p.Array = task.Array
	}
	if of := d.status.RetryOf; of != nil && spec.OriginalID(*of) != *of {
		p.Original = spec.OriginalID(*of)
	}
	if p.Timeline, err = timelineOf(d, p.width); err == nil && usage.known() {
		p.Usage, err = usagePanelOf(p.width, usage.value, d, p.Log.Node)
	}
	return err
}

// Values shows a task's share of the matrix.
func (jobPage) Values(values map[string]string) string { return strings.Join(pairs(values), ", ") }
