package client

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/fixture"
)

func TestARosterKeepsUnfinishedJobsAndReadsReleasedOnesOnce(t *testing.T) {
	var reads atomic.Int32
	control := fixture.NewStoreBehind(t, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "records/") {
			reads.Add(1)
		}
		service.ServeHTTP(w, r)
	}).Bucket
	write := func(name, content string) {
		_, err := control.Write(t.Context(), name, []byte(content), store.IfAbsent)
		require.NoError(t, err)
	}
	add := func(id string, age time.Duration, released bool) {
		record := job.NewRecord(protocol.Submission{Job: spec.Job{ID: id, Run: spec.Command{Argv: []string{"true"}}}, PublishedAt: time.Now().Add(-age)})
		record.Released = released
		require.NoError(t, store.CreateJSON(t.Context(), control, protocol.RecordName(record.Key()), record))
		write(protocol.IndexName(record.Key(), record.SubmittedAt), id)
		if !released {
			write(protocol.MarkerName(record.Key()), id)
		}
	}
	roster := (&Client{control: control}).Roster(2)
	refresh := func() (ids []string, view RosterView) {
		reads.Store(0)
		view, err := roster.Refresh(t.Context())
		require.NoError(t, err)
		for _, status := range view.Jobs {
			ids = append(ids, status.ID)
		}
		return ids, view
	}

	add("long", 9*time.Hour, false)
	add("first", 3*time.Hour, true)
	add("second", 2*time.Hour, true)
	ids, _ := refresh()
	assert.Equal(t, []string{"second", "first", "long"}, ids)

	add("third", time.Hour, true)
	ids, view := refresh()
	assert.Equal(t, []string{"third", "second", "long"}, ids)
	assert.True(t, view.Older)
	assert.EqualValues(t, 2, reads.Load(), "the new job and the unfinished one")

	damaged := protocol.KeyOf("damaged")
	write(protocol.RecordName(damaged), "{")
	write(protocol.IndexName(damaged, time.Now()), "damaged")
	ids, view = refresh()
	assert.Contains(t, ids, "third")
	assert.Equal(t, 1, view.Unreadable)
}
