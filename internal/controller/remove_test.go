package controller

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/fixture"
)

func inMemory() *Controller {
	return &Controller{
		Control: &fixture.Memory{}, Data: &fixture.Memory{}, Clock: wallClock{}, Log: slog.New(slog.DiscardHandler),
		Memory: &Memory{}, Policy: job.DefaultPolicy(placement.WholeMarket()),
	}
}

func TestAJobsOwnRetainGoesBeforeTheDeployments(t *testing.T) {
	const month = spec.Retain(30 * 24 * time.Hour)
	for _, c := range []struct {
		own, deployment spec.Retain
		want            job.Data
	}{
		{0, 0, job.Data{TrimAfter: spec.Duration(7 * 24 * time.Hour)}},
		{0, month, job.Data{Retain: month}},
		{spec.RetainForever, month, job.Data{Retain: spec.RetainForever}},
	} {
		controller := inMemory()
		controller.Deployment.Retain = c.deployment
		v, err := controller.newHandler().begin(t.Context(), protocol.Submission{Job: spec.Job{ID: "a", Retain: c.own}})
		require.NoError(t, err)
		assert.Equal(t, c.want, v.record().Data)
	}
}

func TestARemovalThatWasRefusedOrCameBeforeItsJobDeletesNothing(t *testing.T) {
	c, now := inMemory(), time.Now()
	record := job.NewRecord(protocol.Submission{Job: spec.Job{ID: "a"}, PublishedAt: now})
	log := protocol.JobLogPrefix("a") + "0.log"
	_, err := c.Data.Write(t.Context(), log, nil, store.Always)
	require.NoError(t, err)
	removes := func(messageID string, publishedAt time.Time) bool {
		_, err := store.WriteJSON(t.Context(), c.Control, protocol.RecordName(record.Key()), record, store.Always)
		require.NoError(t, err)
		require.NoError(t, c.Command(t.Context(), events.Message{
			ID: messageID, PublishedAt: publishedAt, Data: []byte(`{"id": "a"}`), Attributes: map[string]string{"action": "remove"},
		}))
		_, err = c.Data.Stat(t.Context(), log)
		return err != nil
	}
	assert.False(t, removes("1", now), "it is live")
	record.State = job.Failed
	assert.False(t, removes("2", now), "its VM may still write")
	record.Released = true
	assert.False(t, removes("1", now), "the message is delivered again")
	assert.False(t, removes("3", now.Add(-time.Minute)), "the message is older than the job")
	assert.True(t, removes("4", now))
}

func TestTheCodeOfARefusedJobGoesUnlessAJobMayWantIt(t *testing.T) {
	upload := protocol.WorkdirName(strings.Repeat("a", 64))
	for name, test := range map[string]struct {
		code, fault string
		late        time.Duration
		shared      bool
		goes        bool
	}{
		"an unknown input":      {code: upload, fault: `inputs: {d: "job:typo"}`, goes: true},
		"an unknown key":        {code: upload, fault: "colour: red", goes: true},
		"another job has it":    {code: upload, fault: "colour: red", shared: true},
		"messages are late":     {code: upload, fault: "colour: red", late: time.Minute},
		"its user has named it": {code: "workdirs/ci-1.tar.gz", fault: "colour: red"},
	} {
		t.Run(name, func(t *testing.T) {
			c := inMemory()
			c.Deployment.DataBucket = "data"
			address := "gs://data/" + test.code
			_, err := c.Data.Write(t.Context(), test.code, nil, store.Always)
			require.NoError(t, err)
			if test.shared {
				other, err := c.newHandler().mark(t.Context(), protocol.Submission{Version: 1, Job: spec.Job{ID: "other", Workdir: address}})
				require.NoError(t, err)
				_, err = c.newHandler().begin(t.Context(), other)
				require.NoError(t, err)
			}
			require.NoError(t, c.Command(t.Context(), events.Message{
				ID: "1", PublishedAt: time.Now().Add(-test.late), Data: []byte("run: ls\nworkdir: " + address + "\n" + test.fault),
			}))
			janitor := c.janitor()
			janitor.Now = func() time.Time { return time.Now().Add(time.Minute) }
			require.NoError(t, janitor.Sweep(t.Context(), &c.Memory.data, false))
			_, err = c.Data.Stat(t.Context(), test.code)
			assert.Equal(t, test.goes, err != nil)
		})
	}
}
