package events

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/sample"
)

func pushed(t *testing.T, name string) Message {
	message, err := DecodePush(bytes.NewReader(sample.Google(t, name)))
	require.NoError(t, err, name)
	return message
}

func TestEveryFormOfPushIsRead(t *testing.T) {
	for _, name := range []string{"push-submit", "push-minimal", "push-dead-letter"} {
		message := pushed(t, name)
		assert.Contains(t, string(message.Data), "train-0042", name)
		assert.Equal(t, 2026, message.PublishedAt.Year(), name)
	}
	assert.Empty(t, pushed(t, "push-scheduler-sweep").Data)
	for _, body := range []string{"", "{}", `{"message": {"messageId": "../x"}}`, `{"message": {"messageId": "1", "data": "?"}}`} {
		_, err := DecodePush(strings.NewReader(body))
		assert.Error(t, err, body)
	}
}

func TestHints(t *testing.T) {
	deployment := protocol.Deployment{Name: "prod", DataBucket: "demo-gpu-jobs-state"}
	hint, ok := HintOf(pushed(t, "push-gcs-finalize"), deployment)
	assert.True(t, ok)
	assert.Equal(t, Hint{Key: protocol.KeyOf("train-0042"), JobID: "train-0042"}, hint)
	for _, name := range []string{"push-gcs-overwritten", "push-logsink-preempted", "push-scheduler-sweep", "push-submit"} {
		_, ok := HintOf(pushed(t, name), deployment)
		assert.False(t, ok, name)
	}

	node := protocol.Node{JobID: "train-0042", Launch: 12}
	about := func(name string, vm protocol.VMName) Message {
		return Message{Data: bytes.ReplaceAll(sample.Google(t, name), []byte("job-7f3a9c-a1"), []byte(vm.String()))}
	}
	for name, system := range map[string]bool{"log-preempted": true, "log-host-error": true, "log-deferred-delete": true, "log-insert-last-failed": false, "log-delete-last": false} {
		hint, ok := HintOf(about(name, node.VMName("prod")), deployment)
		assert.True(t, ok, name)
		assert.Equal(t, Hint{Key: protocol.KeyOf("train-0042"), Zone: "us-central1-a", VM: node.VMName("prod"), System: system, Node: protocol.Node{Launch: 12}}, hint)
		_, ok = HintOf(about(name, node.VMName("prod-2")), deployment)
		assert.False(t, ok, "another deployment's VM")
	}
}
