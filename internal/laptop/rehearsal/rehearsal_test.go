package rehearsal

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// resumed judges two attempts by their checkpoints' paths and their output.
func resumed(first, second, firstOutput, secondOutput string) Answer {
	e := Evidence{Output: [2]string{firstOutput, secondOutput}}
	for i, paths := range []string{first, second} {
		for n, path := range strings.Fields(paths) {
			e.Snapshots[i] = append(e.Snapshots[i], protocol.Snapshot{Path: path, Prefix: protocol.SnapshotPrefix("job", i+1, n+1)})
		}
	}
	e.Status = job.Status{ID: "job", Attempts: []job.AttemptStatus{
		{Outcome: new(job.OutcomePreempted)}, {Restored: &e.Snapshots[0][len(e.Snapshots[0])-1].Path},
	}}
	return Judge(e).Resumed.Answer
}

func TestWhatCheckpointNamesTell(t *testing.T) {
	for _, c := range []struct {
		first, second string
		want          Answer
	}{
		{"checkpoint-500", "checkpoint-1000", Yes},
		{"checkpoint-500 checkpoint-512", "checkpoint-500", No},
		{"checkpoint-500", "checkpoint-500", No},
		{"epoch_1.pt", "epoch_1.pt", No},
		{"v1/epoch=0-step=100.ckpt", "v2/epoch=1-step=200.ckpt", Yes},
		{"step-100", "step-103", Unknown},
		{"last.ckpt", "last.ckpt", Unknown},
		{"gpt2.pt", "gpt2.pt", Unknown},
		{"ckpt-20261201", "ckpt-20261201", Unknown},
		{"checkpoint-500", "", Unknown},
	} {
		assert.Equal(t, c.want, resumed(c.first, c.second, "", ""), "%+v", c)
	}
}

func TestWhatOutputTells(t *testing.T) {
	for _, c := range []struct {
		first, second string
		want          Answer
	}{
		{"step 1 loss 0.9\nstep 2 loss 0.8\n", "resuming at step 1\nstep 2 loss 0.8\n", Yes},
		{"step 1\nstep 2\n", "resuming at step 2\nstep 1\nstep 2\n", No},
		{"{'loss': 0.9, 'epoch': 0.1}\n", "{'loss': 1e-3, 'epoch': 0.6}\n", Yes},
		{"Epoch 0: iter 1\rEpoch 0: iter 2\r", "Epoch 1: iter 1\rEpoch 1: iter 2\r", Yes},
		{"epoch 0\nepoch 0\n", "epoch 0\n", Unknown},
		{"max_steps=10\nloading\n", "max_steps=10\nloading\n", Unknown},
	} {
		assert.Equal(t, c.want, resumed("last", "last", c.first, c.second), "%+v", c)
	}
}

func TestEvidenceThatDisagreesTellsNothing(t *testing.T) {
	assert.Equal(t, Unknown, resumed("ckpt-1", "ckpt-2", "step 1\nstep 2\n", "step 1\nstep 2\n"))
}

func TestACheckpointAfterTheSignalIsNoSaveIfTheJobRanOn(t *testing.T) {
	at := time.Unix(1000, 0)
	for killed, want := range map[bool]Answer{false: Saves, true: Ignores} {
		e := Evidence{Snapshots: [2][]protocol.Snapshot{{{Prefix: protocol.SnapshotPrefix("", 1, 1), WrittenAt: at.Add(time.Second)}}}}
		e.Status.Attempts = []job.AttemptStatus{{Outcome: new(job.OutcomePreempted), Sigterm: &protocol.Sigterm{At: at, Killed: killed}}}
		assert.Equal(t, want, Judge(e).Sigterm.Answer)
	}
}
