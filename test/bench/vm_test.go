package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/stretchr/testify/assert"
	"golang.org/x/oauth2"
	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	heartbeatInterval = 15 * time.Second
	assignmentPath    = "attributes/" + protocol.AssignmentKey
)

// scriptedVM speaks the agent's protocol through the metadata server and Storage, and runs nothing.
type scriptedVM struct {
	*fleet
	metadataHost, endpoint string

	assignment protocol.Assignment
	bucket     *store.Bucket
	// generation is that of the report.
	generation store.Generation
}

// live claims the launch, awaits an order and carries it out. It returns when the power goes, or on a failure.
func (vm *scriptedVM) live(powered context.Context) error {
	id, err := vm.start(powered)
	if err == nil && vm.assignment.Lane != nil {
		return vm.runLane(powered)
	}
	if err == nil {
		_, err = store.WriteJSON(powered, vm.bucket, vm.assignment.ClaimName(), protocol.Claim{Version: protocol.Version, InstanceID: id.String()}, store.IfAbsent)
	}
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(powered)
	noticed := make(chan struct{})
	tasks.Go(func() error { return vm.beat(ctx) })
	tasks.Go(func() error {
		err := vm.await(ctx, "preempted", func(value []byte) bool { return string(value) == "TRUE" })
		if err == nil {
			close(noticed)
		}
		return err
	})
	tasks.Go(func() error {
		var latest protocol.Assignment
		err := vm.await(ctx, assignmentPath, func(value []byte) bool { return json.Unmarshal(value, &latest) == nil && latest.Attempt > 0 })
		if err != nil {
			return err
		}
		return vm.attempt(ctx, latest.Order, noticed)
	})
	return tasks.Wait()
}

func (vm *scriptedVM) start(ctx context.Context) (id json.Number, _ error) {
	var token oauth2.Token
	for path, into := range map[string]any{assignmentPath: &vm.assignment, "service-accounts/default/token": &token, "id": &id} {
		value, _, err := vm.get(ctx, path)
		if err = cmp.Or(err, json.Unmarshal(value, into)); err != nil {
			return "", err
		}
	}
	// Every VM has the same account, so one client serves them all.
	vm.connect.Do(func() {
		var err error
		vm.storage, err = store.NewClient(context.WithoutCancel(ctx), cloudapi.WithToken(vm.endpoint, token.AccessToken))
		assert.NoError(vm.b, err)
	})
	vm.bucket = vm.storage.Bucket(vm.assignment.DataBucket)
	return id, nil
}

// attempt reports one checkpoint as soon as it runs, so that a successor has something to be told to restore.
func (vm *scriptedVM) attempt(ctx context.Context, order protocol.Order, noticed <-chan struct{}) error {
	r := vm.begin(vm.assignment.JobID, order)
	report := protocol.Report{Attempt: order.Attempt, Phase: protocol.PhaseRunning, Snapshots: []protocol.Snapshot{
		{Prefix: protocol.SnapshotPrefix(vm.assignment.JobID, order.Attempt, 1), Path: "step-1", SavedAt: r.began.UTC()},
	}}
	if err := vm.send(ctx, report); err != nil {
		return err
	}
	vm.note(func() { r.reported = time.Now() })
	var err error
	select {
	case <-vm.finished:
		report.Ending, report.ExitCode = protocol.EndSucceeded, new(0)
	case <-vm.finishOf(vm.assignment.JobID):
		report.Ending, report.ExitCode = protocol.EndSucceeded, new(0)
	case <-noticed:
		report.Noticed = true
		err = cmp.Or(vm.send(ctx, report), gax.Sleep(ctx, time.Second)) // The command saves.
		report.Ending = protocol.EndPreempted
	case <-ctx.Done():
		err = ctx.Err()
	}
	vm.note(func() { r.ended, r.completed = time.Now(), report.Ending == protocol.EndSucceeded })
	if err != nil {
		return err
	}
	report.Ran = spec.Duration(time.Since(r.began).Round(time.Millisecond))
	return vm.send(ctx, report)
}

func (vm *scriptedVM) send(ctx context.Context, report protocol.Report) (err error) {
	report.Version, report.WrittenAt = protocol.Version, time.Now().UTC()
	vm.generation, err = store.WriteJSON(ctx, vm.bucket, vm.assignment.ReportName(), report, vm.generation)
	return err
}

func (vm *scriptedVM) beat(ctx context.Context) error {
	for {
		// As for the agent, the next makes up for one that is lost.
		_, _ = store.WriteJSON(ctx, vm.bucket, vm.assignment.HeartbeatName(), protocol.Heartbeat{Version: protocol.Version}, store.Always)
		if err := gax.Sleep(ctx, heartbeatInterval); err != nil {
			return err
		}
	}
}

// await long-polls a metadata value until it meets a condition.
func (vm *scriptedVM) await(ctx context.Context, path string, holds func(value []byte) bool) error {
	for query := ""; ; {
		value, etag, err := vm.get(ctx, path+query)
		if err != nil || holds(value) {
			return err
		}
		query = "?wait_for_change=true&last_etag=" + etag
	}
}

// get does without Google's metadata client, which knows of one server in a process.
func (vm *scriptedVM) get(ctx context.Context, path string) (value []byte, etag string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+vm.metadataHost+"/computeMetadata/v1/instance/"+path, nil)
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	reply, err := vm.metadata.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, "", fmt.Errorf("read %s: %s", path, reply.Status)
	}
	value, err = io.ReadAll(reply.Body)
	return value, reply.Header.Get("ETag"), err
}
