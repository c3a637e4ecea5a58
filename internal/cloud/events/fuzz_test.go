package events

import (
	"bytes"
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/test/sample"
)

var fuzzedDeployment = protocol.Deployment{Name: "prod", DataBucket: "demo-gpu-jobs-state"}

// checkHint holds a hint to what the controller does with it: its parts go into object names and URLs.
func checkHint(t *testing.T, message Message) {
	hint, ok := HintOf(message, fuzzedDeployment)
	if !ok {
		return
	}
	require.Regexp(t, `^[a-z2-7]{16}$`, hint.Key)
	require.Regexp(t, `^[a-z0-9-]*$`, hint.Zone)
	if hint.VM != (protocol.VMName{}) {
		require.Equal(t, fuzzedDeployment.Name, hint.VM.Deployment)
		require.Equal(t, hint.Key, hint.VM.Key)
	}
}

func FuzzDecodePush(f *testing.F) {
	for _, name := range []string{"push-submit", "push-minimal", "push-dead-letter", "push-gcs-finalize", "push-logsink-preempted"} {
		f.Add(sample.Google(f, name))
	}
	f.Add([]byte(`{"message":{"messageId":"1","publishTime":"2026-01-01T00:00:00+24:00"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		message, err := DecodePush(bytes.NewReader(body))
		if err != nil {
			return
		}
		require.True(t, spec.ValidID("m-"+message.ID), message.ID)
		require.Equal(t, "rejections/job", path.Dir(protocol.RejectionName("job", message.ID)))
		// The time is stored with the job. If it could not be, the message would come back for ever.
		_, err = protocol.Encode(message.PublishedAt)
		require.NoError(t, err)
		checkHint(t, message)
	})
}

// FuzzAuditEntry starts inside the base64, which changes to a push seldom get through.
func FuzzAuditEntry(f *testing.F) {
	vm := protocol.Node{JobID: "job", Launch: 1}.VMName(fuzzedDeployment.Name).String()
	f.Add([]byte(`{"logName":"system_event","protoPayload":{"resourceName":"instances/` + vm + `"},"resource":{"labels":{"zone":"us-central1-a"}}}`))
	f.Add(bytes.ReplaceAll(sample.Google(f, "log-preempted"), []byte("job-7f3a9c-a1"), []byte(vm)))
	f.Fuzz(func(t *testing.T, entry []byte) { checkHint(t, Message{Data: entry}) })
}
