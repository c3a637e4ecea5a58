package verify

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/job"
)

func TestAReportHoldsNoSecretWhateverTheMessagesHeld(t *testing.T) {
	secrets := []string{
		"ya29.c.b0Aaekm1K8sVf-Qw_3r", "eyJhbGciOiJSUzI1NiJ9.eyJhdWQiOiJ4In0.c2ln", "AIzaSyD4n0tAr3alK3y0000", "1//0gRefreshTokenValue",
		"bWF5Zmx5.opaque-token", "X-Goog-Signature=5f3a", "hunter2", "ada@acme.example", "acme-gpu", "123456789012", "10.128.0.7",
	}
	message := "403 for ada@acme.example in projects/acme-gpu (123456789012) from 10.128.0.7: Authorization: Bearer bWF5Zmx5.opaque-token, " +
		"Get \"https://user:hunter2@example.com/o?X-Goog-Signature=5f3a\", " + strings.Join(secrets[:4], " ")

	// The message comes back by every way that leads from outside into a finding.
	e := sound()
	for name, run := range e.Runs {
		run.Record.State, run.Record.Message, run.Trouble, run.LastLine = job.Failed, message, message, message
		run.Refused = job.Refusal{Kind: job.RefusedSetup, Message: message}
		run.Facts, run.Deletes = map[string]string{"maintenance-event": message}, []string{"operation-1", message}
		if run.Usage != nil {
			run.Usage.Problem, run.Facts["finished"] = message, "yes"
		}
		e.Runs[name] = run
	}
	e.Logs.Value.SinkError, e.Left.Value = message, []string{message}
	e.Keeping.Read, e.Keeping.Trouble = false, message

	report := newReport("id", e)
	encoded, err := json.Marshal(report)
	require.NoError(t, err)
	for _, text := range []string{string(encoded), report.Markdown("v1")} {
		assert.Greater(t, strings.Count(text, "403 for ACCOUNT in projects/PROJECT"), 10, "the rest of the message is kept")
		for _, secret := range secrets {
			assert.NotContains(t, text, secret)
		}
	}
}

func TestAReportGivesTheMeasurements(t *testing.T) {
	report := newReport("verify-0104-x", sound())
	assert.True(t, report.OK)
	assert.False(t, report.Leftover)
	page := report.Markdown("v1.2")
	for _, part := range []string{
		"Mayfly v1.2, on Google Cloud, in us-central1",
		"| first | e2-standard-2 | 30.0 s | 30.0 s | 0.0 s | 0.0 s |",
		"| upload | e2-standard-2 | 4.0 GB | 5.0 s | 800 MB/s, 6.4 Gbit/s |",
		"| download | e2-standard-2 | 4.0 GB | 16.0 s | 250 MB/s, 2.0 Gbit/s |",
	} {
		assert.Contains(t, page, part)
	}
}

func TestAMessageStaysInItsCell(t *testing.T) {
	e := sound()
	e.Left.Value = []string{"a | b", "<img> \x1b[2J"}
	assert.Contains(t, newReport("id", e).Markdown("v1"), `| FAILED | clean-up | a \| b; \<img> `)
	assert.NotContains(t, newReport("id", e).Markdown("v1"), "\x1b")
}
