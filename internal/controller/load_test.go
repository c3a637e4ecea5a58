package controller

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/events"
	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// runningJob is a cloud with one running job. It counts the reads of its VM, and has only the calls that these tests need.
type runningJob struct {
	store.Objects
	now, heardAt        time.Time
	record              job.Record
	report              protocol.Report
	vm                  job.VM
	reads, historyReads int
	published           []string
	publishErr          error
	deleted             bool
}

func newRunningJob() (*runningJob, *Controller) {
	now := time.Date(2026, 12, 1, 8, 0, 0, 0, time.UTC)
	cloud := &runningJob{
		now: now, heardAt: now, vm: job.VM{State: job.VMRunning, Sequence: 2},
		report: protocol.Report{Version: protocol.Version, Attempt: 1, Phase: protocol.PhaseRunning},
		record: job.NewRecord(protocol.Submission{Job: spec.Job{ID: "a"}, PublishedAt: now}),
	}
	cloud.record.Indexed = true
	cloud.record.Launches = []job.Launch{{Number: 1, Name: cloud.record.Node(job.LaunchID{Launch: 1}).VMName("").Short(), Answered: true, Order: protocol.Order{Sequence: 2, Attempt: 1}}}
	c := &Controller{
		Memory:     &Memory{},
		Deployment: protocol.Deployment{Name: "test", DataBucket: "data"}, Policy: job.DefaultPolicy(placement.Market{}), Patience: 20 * time.Second,
		Control: cloud, Data: cloud, Provider: itsVM{runningJob: cloud}, Publisher: cloud, Clock: cloud, Log: slog.New(slog.DiscardHandler),
	}
	seen := job.Sighting{VM: cloud.vm, Agent: &job.Agent{Claim: job.Claimed, Report: cloud.report, HeardAt: now}}
	cloud.record = job.Decide(cloud.record, job.Observation{Launches: map[job.LaunchID]job.Sighting{{Launch: 1}: seen}}, now, c.Policy).Record
	return cloud, c
}

func (r *runningJob) Now() time.Time { return r.now }

func (r *runningJob) Sleep(_ context.Context, d time.Duration) error {
	r.now = r.now.Add(d)
	return nil
}

func (r *runningJob) Read(_ context.Context, name string) ([]byte, store.Generation, error) {
	document, ok := map[string]any{protocol.RecordName(r.record.Key()): r.record, r.record.Node(job.LaunchID{Launch: 1}).ReportName(): r.report}[name]
	if !ok {
		return nil, 0, store.ErrNotFound
	}
	data, err := protocol.Encode(document)
	return data, 1, err
}

func (r *runningJob) Write(_ context.Context, _ string, data []byte, _ store.Generation) (_ store.Generation, err error) {
	r.record, err = protocol.Decode[job.Record](data)
	return 1, err
}

func (*runningJob) List(context.Context, string, string) iter.Seq2[store.Object, error] {
	return func(func(store.Object, error) bool) {}
}

func (r *runningJob) Stat(context.Context, string) (store.Object, error) {
	return store.Object{Updated: r.heardAt}, nil
}

func (r *runningJob) Publish(_ context.Context, topic string, _ []byte, _ map[string]string) (string, error) {
	r.published = append(r.published, topic)
	return "1", r.publishErr
}

func (r *runningJob) hint() events.Message {
	return events.Message{Attributes: map[string]string{
		"eventType": "OBJECT_FINALIZE", "bucketId": "data", "objectId": r.record.Node(job.LaunchID{Launch: 1}).ReportName(),
	}}
}

// itsVM is the provider of a runningJob.
type itsVM struct {
	provider.Provider
	runningJob *runningJob
}

func (p itsVM) Observe(context.Context, provider.Ref, string) (job.Creation, provider.Machine, error) {
	p.runningJob.reads++
	return job.Creation{}, provider.Machine{VM: p.runningJob.vm}, nil
}

func (p itsVM) Aftermath(context.Context, provider.Ref, job.VMState) (job.History, job.Presence, error) {
	p.runningJob.historyReads++
	return job.History{}, job.PresenceUnknown, nil
}

func (p itsVM) Assign(context.Context, provider.Ref, provider.Machine, protocol.Assignment) error {
	return nil
}

func (p itsVM) Release(context.Context, provider.Ref, provider.ResourceKind) error {
	p.runningJob.deleted = true
	return nil
}

func TestASweepReadsOnlyTheVMsOfJobsThatNeedSomething(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(cloud *runningJob, listed *job.VM)
		reads   int
		deleted bool
	}{
		"nothing has changed":     {func(*runningJob, *job.VM) {}, 0, false},
		"the VM is not listed":    {func(_ *runningJob, listed *job.VM) { *listed = job.VM{} }, 1, false},
		"it is listed as stopped": {func(_ *runningJob, listed *job.VM) { listed.State = job.VMStopped }, 1, false},
		"it lacks its order":      {func(_ *runningJob, listed *job.VM) { listed.Sequence = 1 }, 1, false},
		"the job has finished":    {func(r *runningJob, _ *job.VM) { r.report.Ending = protocol.EndSucceeded }, 1, true},
		"the agent seems silent":  {func(r *runningJob, _ *job.VM) { r.now = r.now.Add(time.Hour) }, 1, false},
		"the agent has been silent at every look": {func(r *runningJob, _ *job.VM) {
			r.now = r.now.Add(time.Hour)
			r.record.Launches[0].Silence = job.Silence{Since: r.heardAt, Looks: 3, LookedAt: r.now.Add(-time.Minute)}
		}, 1, true},
		"the agent is silent, and the list is out of date": {
			func(r *runningJob, _ *job.VM) { r.now, r.vm = r.now.Add(time.Hour), job.VM{State: job.VMStopping} }, 1, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			cloud, controller := newRunningJob()
			require.Equal(t, job.Running, cloud.record.State)
			listed := provider.Resource{Name: cloud.record.Node(job.LaunchID{Launch: 1}).VMName("test").String(), VM: cloud.vm}
			c.change(cloud, &listed.VM)
			s := controller.newSweep(provider.Inventory{Resources: []provider.Resource{listed}})
			require.NoError(t, s.visitJob(t.Context(), cloud.record.Key()))
			assert.Equal(t, c.reads, cloud.reads)
			assert.Equal(t, c.deleted, cloud.deleted)
		})
	}
}

func TestALateRecheckLooksLessOften(t *testing.T) {
	looks := func(age time.Duration) int {
		cloud, controller := newRunningJob()
		cloud.vm.State = job.VMStopping
		require.ErrorIs(t, controller.Recheck(t.Context(), events.Message{PublishedAt: cloud.now.Add(-age), Attributes: map[string]string{
			"eventType": "OBJECT_FINALIZE", "bucketId": "data", "objectId": cloud.record.Node(job.LaunchID{Launch: 1}).ReportName(),
		}}), ErrStillChanging)
		return cloud.reads
	}
	assert.Equal(t, 13, looks(0))
	assert.Equal(t, 13, looks(-time.Hour), "the clocks differ")
	assert.Equal(t, 6, looks(30*time.Second))
	assert.Equal(t, 1, looks(2*time.Minute))
}

func TestAHintNeitherWaitsNorIsRefused(t *testing.T) {
	cloud, controller := newRunningJob()
	require.NoError(t, controller.Watch(t.Context(), cloud.hint()))
	assert.Empty(t, cloud.published, "one look was enough")

	began := cloud.now
	cloud.vm.State = job.VMStopping
	require.NoError(t, controller.Watch(t.Context(), cloud.hint()))
	assert.Equal(t, began, cloud.now)
	assert.Equal(t, []string{"mayfly-test-rechecks"}, cloud.published)

	cloud.publishErr = errors.New("Pub/Sub is down")
	assert.ErrorIs(t, controller.Watch(t.Context(), cloud.hint()), ErrStillChanging, "or the hint would be lost")
}

func TestTheHistoryOfAVMThatStopsIsNotReadAgainAndAgain(t *testing.T) {
	cloud, controller := newRunningJob()
	cloud.vm.State, cloud.report.Ending = job.VMStopping, protocol.EndSucceeded
	require.ErrorIs(t, controller.Recheck(t.Context(), cloud.hint()), ErrStillChanging)
	assert.Equal(t, 13, cloud.reads)
	assert.Equal(t, 1, cloud.historyReads)
}
