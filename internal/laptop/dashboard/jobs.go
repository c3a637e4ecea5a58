package dashboard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// jobList is every job that the page knows, made ready for filtering.
type jobList struct {
	client.RosterView
	Paused bool
	rows   []jobRow
	// labels holds the commonest, in order of name.
	labels []choice
}

type jobRow struct {
	*job.Status
	// Pairs are the labels, as NAME=value.
	Pairs []string
	// words is what a search looks in.
	words string
}

const (
	mostLabelChoices = 200
	// activeFilter stands for every state that is not final.
	activeFilter = "active"
)

func (l jobList) unfinished() bool { return l.Pending > 0 }

func readJobs(ctx context.Context, cloud Cloud, roster Roster) (jobList, error) {
	view, err := roster.Refresh(ctx)
	if err != nil {
		return jobList{}, err
	}
	controls, _ := cloud.Controls(ctx) // Damaged controls must not hide the jobs.
	list, counts := jobList{RosterView: view, Paused: controls.Paused}, map[string]int{}
	for i := range view.Jobs {
		row := rowOf(&view.Jobs[i])
		for _, pair := range row.Pairs {
			counts[pair]++
		}
		list.rows = append(list.rows, row)
	}
	// A long job must not sink beneath the finished ones that came after it.
	slices.SortStableFunc(list.rows, func(a, b jobRow) int { return cmp.Compare(a.rank(), b.rank()) })
	commonest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, pair := range slices.Sorted(slices.Values(commonest[:min(len(commonest), mostLabelChoices)])) {
		list.labels = append(list.labels, choice{Value: pair, Text: pair, Count: counts[pair]})
	}
	return list, nil
}

func rowOf(status *job.Status) jobRow {
	row := jobRow{Status: status, Pairs: pairs(status.Labels)}
	row.words = searchable(strings.Join(append([]string{status.ID, show.Plain(status.Name), status.GPU}, row.Pairs...), "\n"))
	return row
}

// pairs are as the page shows them and its form sends them back.
func pairs(values map[string]string) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		all = append(all, oneLine(name+"="+values[name]))
	}
	return all
}

func oneLine(text string) string { return strings.ReplaceAll(show.Plain(text), "\n", " ") }

func (r jobRow) rank() int {
	return -slices.Index([]job.State{job.Queued, job.Provisioning, job.Running}, r.State)
}

// Preemptions counts the attempts that ended so.
func (r jobRow) Preemptions() (n int) {
	for _, a := range r.Attempts {
		if a.Outcome != nil && *a.Outcome == job.OutcomePreempted {
			n++
		}
	}
	return n
}

// Elapsed counts from the submission to the end, or to now.
func (r jobRow) Elapsed() time.Duration {
	if r.FinishedAt != nil {
		return r.FinishedAt.Sub(r.SubmittedAt)
	}
	return time.Since(r.SubmittedAt)
}

// ShownPairs are the labels that a row of the table has room for.
func (r jobRow) ShownPairs() []string { return r.Pairs[:min(len(r.Pairs), 3)] }

// jobTable is one page of the jobs that pass the filters.
type jobTable struct {
	jobList
	Search         string
	States, Labels []choice
	Rows           []jobRow
	Pager          pager
	// Running and Waiting count all jobs, whatever the filters.
	Running, Waiting int
	// Lookup is the search, if it could be the ID of a task or of a job that is too old to be listed.
	Lookup string
}

func (l jobList) table(f frame) *jobTable {
	t := &jobTable{jobList: l, Search: f.query.Get("q")}
	label, terms := f.query.Get("label"), strings.Fields(searchable(t.Search))
	var found []jobRow
	for _, row := range l.rows {
		if row.State == job.Running {
			t.Running++
		} else if !row.State.Final() {
			t.Waiting++
		}
		lacks := func(term string) bool { return !strings.Contains(row.words, term) }
		if (label == "" || slices.Contains(row.Pairs, label)) && !slices.ContainsFunc(terms, lacks) {
			found = append(found, row)
		}
	}
	found, t.States = byState(found, f.query.Get("state"), func(row jobRow) job.State { return row.State })
	t.Rows, t.Pager = paged(f, found)
	t.Labels = choose(l.labels, label)
	if id := strings.TrimSpace(t.Search); spec.ValidReference(id) && (l.Older || strings.Contains(id, ".")) {
		t.Lookup = id
	}
	return t
}

// byState keeps the items that pass a filter, and counts what each filter would keep.
func byState[T any](items []T, filter string, stateOf func(T) job.State) (kept []T, filters []choice) {
	filters = []choice{
		{Text: "All"}, {Value: activeFilter, Text: "Active"}, {Value: string(job.Succeeded), Text: "Succeeded"},
		{Value: string(job.Failed), Text: "Failed"}, {Value: string(job.Cancelled), Text: "Cancelled"},
	}
	chosen := max(slices.IndexFunc(filters, func(c choice) bool { return c.Value == filter }), 0)
	filters[chosen].Chosen = true
	for _, item := range items {
		state := stateOf(item)
		for i, c := range filters {
			if c.Value == "" || c.Value == string(state) || (c.Value == activeFilter && !state.Final()) {
				if filters[i].Count++; i == chosen {
					kept = append(kept, item)
				}
			}
		}
	}
	return kept, filters
}

// choose marks a value among the choices, and adds it if it is not there.
func choose(choices []choice, value string) []choice {
	choices = slices.Clone(choices)
	if i := slices.IndexFunc(choices, func(c choice) bool { return c.Value == value }); i >= 0 {
		choices[i].Chosen = true
	} else if value != "" {
		choices = append(choices, choice{Value: value, Text: value, Chosen: true})
	}
	return choices
}
