package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// wakeAtKey is the marker's metadata that lets the sweep pass by a job that only waits.
const wakeAtKey = "wake_at"

// actWidth lets the largest group's VMs be asked for at once.
const actWidth = 128

// act takes a decision's actions side by side. It reports whether any brought news for Decide, and whether any failed.
func (v *visit) act(ctx context.Context, actions []job.Action) (news, failed bool) {
	inserts := make([]job.Insert, len(actions))
	errs := make([]error, len(actions))
	var group errgroup.Group
	group.SetLimit(actWidth)
	for i, action := range actions {
		group.Go(func() error {
			if action.Kind == job.ActInsert {
				inserts[i], errs[i] = v.insert(ctx, v.record.At(action.Seat))
			} else {
				errs[i] = v.take(ctx, action)
			}
			return nil
		})
	}
	_ = group.Wait() // Each has its own error.

	for i, action := range actions {
		log := v.log.With("action", action.Kind, "launch", action.Launch, "node", action.Rank)
		if errs[i] != nil {
			if action.Kind == job.ActDeleteVM || action.Kind == job.ActDeleteDisk {
				log.Error("delete failed", "error", errs[i])
			} else {
				log.Warn("action failed", "error", errs[i])
			}
			failed = true
			continue
		}
		log.Info("action taken")
		switch {
		case inserts[i] != job.Insert{}:
			v.inserts[action.Seat], news = inserts[i], true
		case action.Kind == job.ActIndex:
			v.indexed, news = true, true
		case slices.Contains([]job.ActionKind{job.ActVoid, job.ActOpenLane, job.ActCancelLane, job.ActSettle}, action.Kind):
			news = true
		}
	}
	return news, failed
}

// raise logs the lines that the deployment's alert policies match.
func (v *visit) raise(alerts []job.Alert) {
	for _, alert := range alerts {
		log := v.log.With("detail", v.record.Status(v.Deployment.DataBucket, v.Clock.Now()).Message)
		switch alert {
		case job.AlertSilentAgent:
			log.Error("agent is silent")
		case job.AlertLongWait:
			log.Warn("long wait for capacity")
		case job.AlertDeleteFailed:
			log.Error("delete failed")
		}
	}
}

func (v *visit) insert(ctx context.Context, l *job.Launch) (job.Insert, error) {
	machine, ok := v.Policy.Market.Catalog.Machine(l.Machine)
	if !ok {
		return job.Insert{}, fmt.Errorf("%s has left the catalog", l.Machine)
	}
	// A handler that has stood still must not ask: the launch may have been given up, or its VM have come and gone.
	now := v.Clock.Now()
	ctx, cancel := context.WithTimeout(ctx, min(l.AskUntil().Sub(now), v.lookedAt.Add(job.AskTime).Sub(now)))
	defer cancel()
	return v.Compute.Insert(ctx, gce.Request{
		Offer: l.Offer, Machine: machine, RunLimit: time.Duration(l.RunLimit), QueueWait: time.Duration(l.QueueWait), VMImage: l.VMImage, Assignment: v.assignment(l),
	})
}

func (v *visit) take(ctx context.Context, action job.Action) error {
	record := &v.record
	l := record.At(action.Seat)
	switch action.Kind {
	case job.ActAssign:
		return v.Compute.Assign(ctx, v.ref(l), v.instances[l.Seat()], v.assignment(l))
	case job.ActVoid:
		return store.CreateJSON(ctx, v.Data, record.Node(l.Seat()).ClaimName(), protocol.Claim{Version: protocol.Version, Void: true})
	case job.ActDeleteVM:
		return v.Compute.DeleteVM(ctx, v.ref(l))
	case job.ActDeleteDisk:
		return v.Compute.DeleteDisk(ctx, v.ref(l))
	case job.ActIndex:
		_, err := v.Control.Write(ctx, protocol.IndexName(record.Key(), record.SubmittedAt), []byte(record.ID), store.IfAbsent)
		return store.Ignore(err, store.ErrConflict)
	case job.ActSleep:
		return v.Control.SetMetadata(ctx, protocol.MarkerName(record.Key()),
			map[string]string{wakeAtKey: record.Search.RetryAt.Format(time.RFC3339Nano)})
	case job.ActAnnounce:
		return v.announce(ctx)
	case job.ActRing:
		return v.ask(ctx)
	case job.ActOpenLane, job.ActCancelLane:
		return v.driveLane(ctx, record.LaneSubmission(action.Lane), action.Kind == job.ActCancelLane)
	case job.ActSettle:
		return v.settleTasks(ctx)
	default:
		return fmt.Errorf("unknown action %q", action.Kind)
	}
}

func (v *visit) assignment(l *job.Launch) protocol.Assignment {
	machine, _ := v.Policy.Market.Catalog.Machine(l.Machine) // No VM is asked for without it.
	assignment := protocol.Assignment{
		Node:       v.record.Node(l.Seat()),
		Order:      l.Order,
		Project:    v.Deployment.Project,
		DataBucket: v.Deployment.DataBucket,
		Job:        v.record.Resolved(),
		GPUs:       l.GPUs,
		Notice:     l.Notice,
		StopGrace:  spec.Duration(v.Policy.StopGrace),
		SaveGrace:  spec.Duration(v.Policy.Market.Timing.Save / 2),
		DeleteAt:   l.DeleteAt(),
		Devices:    v.record.Devices(machine),
		Lane:       v.record.Lane,
		Task:       v.record.Task,
		Ancestors:  v.record.Sources.Ancestors,
	}
	if assignment.Lane != nil {
		assignment.Offer = l.Offer
	}
	return assignment.Versioned()
}
