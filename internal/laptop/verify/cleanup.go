package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/parallel"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/removal"
)

// stageLimit bounds each stage of the clean-up. A VM takes a minute or two to go, and one that is starting some more.
const stageLimit = 10 * time.Minute

// cleanUp ends the jobs and deletes their data, even after an interruption. It returns what is left.
func (v *Verification) cleanUp(ctx context.Context) Reading[[]string] {
	v.report.Say("Waiting until the VMs are gone, and removing the jobs' data.")
	var left []string
	for _, stage := range []func(context.Context) []string{v.endJobs, v.removeData, v.emptyScratch} {
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(stageLimit, max(v.options.Patience, time.Minute)))
		left = append(left, stage(limited)...)
		cancel()
	}
	resources, err := v.resourcesLeft(context.WithoutCancel(ctx))
	return readingOf(append(left, resources...), err)
}

// endJobs also brings the evidence up to date, so that it has the whole cost of the jobs that were given up.
func (v *Verification) endJobs(ctx context.Context) []string {
	left := make([]string, len(v.submitted))
	_ = parallel.EachIndex(v.submitted, func(i int, id string) error { // Each failure is in left.
		if err := v.endJob(ctx, id); err != nil {
			left[i] = fmt.Sprintf("job %s has not ended (%s)", id, messageOf(err))
		}
		return nil
	})
	for name, run := range v.evidence.Runs {
		if run.Record != nil && !run.Record.Released {
			if record, err := v.google.records().Job(ctx, run.Record.Key()); err == nil {
				run.Record = record
				v.evidence.Runs[name] = run
			}
		}
	}
	return slices.DeleteFunc(left, func(what string) bool { return what == "" })
}

// endJob tries again after any failure, as the job may yet be on its way to the submit function.
func (v *Verification) endJob(ctx context.Context, id string) error {
	cancelled := false
	for began := time.Now(); ; {
		if status, err := v.client.Status(ctx, id); err == nil && status.Released {
			return nil
		}
		cancelled = cancelled || v.client.CancelEach(ctx, []job.Status{{ID: id}}) == nil
		if err := client.Pause(ctx, began); err != nil {
			return fmt.Errorf("waited %s", time.Since(began).Round(time.Second))
		}
	}
}

// removeData takes the last job first, as data stays for as long as a later job refers to it.
func (v *Verification) removeData(ctx context.Context) (left []string) {
	for _, id := range slices.Backward(v.submitted) {
		planned, err := removal.Plan(ctx, v.client, removal.Choice{IDs: []string{id}})
		if err == nil {
			err = planned.Apply(ctx, v.client, v.report)
		}
		if err != nil {
			left = append(left, fmt.Sprintf("the data of job %s is not removed (%s)", id, messageOf(err)))
		}
	}
	return left
}

func (v *Verification) emptyScratch(ctx context.Context) []string {
	objects, err := store.Collect(v.google.data.List(ctx, v.scratch(), ""))
	if err == nil {
		err = parallel.Each(objects, func(object store.Object) error { return v.google.data.Delete(ctx, object.Name) })
	}
	if err != nil {
		return []string{fmt.Sprintf("a few kilobytes under %s stay for a day (%s)", v.scratch(), messageOf(err))}
	}
	return nil
}

// resourcesLeft asks Compute itself, and does not take the controller's word.
func (v *Verification) resourcesLeft(ctx context.Context) (left []string, err error) {
	inventory, err := v.client.Inventory(ctx)
	for _, resource := range inventory.Resources {
		if slices.ContainsFunc(v.submitted, func(id string) bool { return protocol.KeyOf(id) == resource.Owner }) {
			left = append(left, fmt.Sprintf("the %s %s in %s still bills", resource.Kind, resource.Name, resource.Zone))
		}
	}
	if err == nil && len(inventory.Unreachable) > 0 {
		err = fmt.Errorf("%v did not answer", inventory.Unreachable)
	}
	return left, err
}
