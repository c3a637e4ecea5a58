package array

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

func TestATaskGoesBackByItsDocument(t *testing.T) {
	task, document := spec.Job{ID: "sweep.0"}.WithDefaults(), protocol.Task{}
	a, b := protocol.Snapshot{Prefix: "a", Path: "a", Unverified: true}, protocol.Snapshot{Prefix: "b", Path: "b", Unverified: true}
	end := func(ending protocol.Ending, saved ...protocol.Snapshot) Verdict {
		report := protocol.Report{Phase: protocol.PhaseRunning, Ending: ending, Snapshots: saved, ExitCode: new(1)}
		if restore := Judge(task, document).Next.Restore; len(restore) > 0 {
			report.Restored, report.RestoredFrom = restore[0].Path, restore[0]
		}
		document.Attempts = append(document.Attempts, protocol.TaskAttempt{Report: report})
		return Judge(task, document)
	}
	end(protocol.EndPreempted, b, a)
	verdict := end(protocol.EndFailed)
	assert.False(t, verdict.Over)
	assert.Equal(t, []protocol.Snapshot{a}, verdict.Next.Restore)
	assert.Equal(t, []protocol.Snapshot{b}, verdict.Next.PassedOver)
	verdict = end(protocol.EndFailed)
	assert.True(t, verdict.Over)
	assert.Equal(t, []protocol.Snapshot{b, a}, verdict.ForRetry)
}

func TestWhenATaskIsOver(t *testing.T) {
	task := spec.Job{ID: "sweep.0", Retries: 1, Timeout: hours(1)}.WithDefaults()
	failed, lost := protocol.Report{Ending: protocol.EndFailed}, protocol.Report{Ending: protocol.EndBroken}
	noticed := protocol.Report{Ending: protocol.EndBroken, Noticed: true}
	for name, c := range map[string]struct {
		reports []protocol.Report
		want    job.Reason
	}{
		"not begun":                {},
		"a retry is left":          {reports: []protocol.Report{failed}},
		"its retry is under way":   {reports: []protocol.Report{failed, {}}},
		"no retry is left":         {[]protocol.Report{failed, failed}, job.ReasonExit},
		"its time is up":           {[]protocol.Report{{Ending: protocol.EndPreempted, Ran: hours(1)}}, job.ReasonTimeout},
		"it has lost four VMs":     {[]protocol.Report{lost, lost, lost, lost}, job.ReasonInfrastructure},
		"one of them had a notice": {reports: []protocol.Report{lost, noticed, lost, lost}},
	} {
		var document protocol.Task
		for _, report := range c.reports {
			document.Attempts = append(document.Attempts, protocol.TaskAttempt{Report: report})
		}
		assert.Equal(t, c.want != "", Judge(task, document).Over, name)
		assert.Equal(t, c.want, readTask(task, document).Reason, name)
	}
}
