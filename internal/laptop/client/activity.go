package client

import (
	"context"
	"maps"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// FreshFor is how long a heartbeat, or the figures that are stored with it, tell of the present.
const FreshFor = 3 * protocol.HeartbeatInterval

// Activity is what one live command is doing, by its VM's last heartbeat: a job's, a node's or a task's.
type Activity struct {
	JobID   string `json:"job_id"`
	Attempt int    `json:"attempt"`
	Node    int    `json:"node"`
	// SilentSeconds count from the last output or, unless Printed, from the start of setup.
	SilentSeconds float64 `json:"silent_seconds"`
	Printed       bool    `json:"printed"`
	// IdleSeconds is for how long it has done nothing at all. It is null while a reading is missing.
	IdleSeconds *float64 `json:"idle_seconds"`
}

// freshHeartbeat returns a VM's, or the zero one if it has none that is fresh and readable.
func freshHeartbeat(ctx context.Context, data store.Objects, node protocol.Node) (protocol.Heartbeat, error) {
	object, err := data.Stat(ctx, node.HeartbeatName())
	if err != nil || time.Since(object.Updated) > FreshFor {
		return protocol.Heartbeat{}, store.Ignore(err, store.ErrNotFound)
	}
	beat, _, err := store.ReadJSON[protocol.Heartbeat](ctx, data, node.HeartbeatName())
	return beat, ignoreAbsent(err)
}

// Activities returns those of a job's nodes, of an array's running tasks, or of one task.
func (c *Client) Activities(ctx context.Context, id string) ([]Activity, error) {
	owner := id
	task, isTask := spec.ParseTask(id)
	if isTask {
		owner = task.Array
	}
	runners, _, err := c.Runners(ctx, owner, spec.MaxTasks)
	if err != nil {
		return nil, err
	}
	all, err := activitiesOf(ctx, c.data.WithReadLimit(protocol.MaxReportBytes), runners)
	return slices.DeleteFunc(all, func(a Activity) bool { return isTask && a.JobID != id }), err
}

func activitiesOf(ctx context.Context, data store.Objects, runners []job.View) ([]Activity, error) {
	type vm struct {
		protocol.Node
		attempt int
	}
	var vms []vm
	for _, r := range runners {
		if n := len(r.Attempts); n > 0 && r.Attempts[n-1].Outcome == "" {
			for rank := range r.Job.VMs() {
				vms = append(vms, vm{protocol.Node{JobID: r.ID, Launch: r.Attempts[n-1].Launch, Rank: rank}, n})
			}
		}
	}
	found := make([][]Activity, len(vms))
	err := transfer.Each(ctx, vms, func(ctx context.Context, i int, v vm) error {
		beat, err := freshHeartbeat(ctx, data, v.Node)
		if beat.Attempt != v.attempt {
			return err
		}
		found[i] = appendActivity(nil, v.JobID, v.Rank, beat)
		array, _ := protocol.CutLane(v.JobID)
		for _, index := range slices.Sorted(maps.Keys(beat.Tasks)) {
			found[i] = appendActivity(found[i], spec.TaskID{Array: array, Index: index}.String(), 0, beat.Tasks[index])
		}
		return err
	})
	return slices.Concat(found...), err
}

func appendActivity(all []Activity, id string, node int, beat protocol.Heartbeat) []Activity {
	seen := beat.Activity
	if seen == nil {
		return all
	}
	a := Activity{JobID: id, Attempt: beat.Attempt, Node: node, SilentSeconds: time.Duration(seen.Silent).Seconds(), Printed: seen.Printed}
	if !seen.Unread {
		a.IdleSeconds = new(time.Duration(seen.Idle).Seconds())
	}
	return append(all, a)
}
