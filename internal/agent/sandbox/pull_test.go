package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestAFailedPullNamesItsCause(t *testing.T) {
	const daemon = "Error response from daemon: "
	for name, c := range map[string]struct {
		image, complaint string
		kind             protocol.Ending
		says             string
	}{
		"a wrong tag": {
			"ghcr.io/acme/train:2", daemon + "manifest unknown",
			protocol.EndUnmet, "manifest unknown",
		},
		"another architecture": {
			"ghcr.io/acme/train:2", "no matching manifest for linux/amd64 in the manifest list entries",
			protocol.EndUnmet, "linux/amd64",
		},
		"a full disk": {
			"ghcr.io/acme/train:2", "failed to register layer: write /opt/weights: no space left on device",
			protocol.EndUnmet, "raise the job's disk.*no space left on device",
		},
		"a cause above the last line": {
			"ghcr.io/acme/train:2", daemon + "denied: the repository is private\nSee the registry's help.",
			protocol.EndUnmet, "the repository is private",
		},
		"no connection": {
			"ghcr.io/acme/train:2", daemon + `Get "https://ghcr.io/v2/": i/o timeout`,
			protocol.EndBroken, "i/o timeout",
		},
		"a warning that is not the cause": {
			"ghcr.io/acme/train:2", `time="now" level=warning msg="slirp4netns not found"` + "\nError: connection reset",
			protocol.EndBroken, "pull: Error: connection reset$",
		},
		"Docker Hub's limit": {
			"docker.io/acme/train:2", daemon + "toomanyrequests: You have reached your pull rate limit.",
			protocol.EndBroken, "toomanyrequests.*Artifact Registry",
		},
		"the same without its code": {
			"docker.io/acme/train:2", daemon + "error from registry: You have reached your unauthenticated pull rate limit.",
			protocol.EndBroken, "toomanyrequests.*Artifact Registry",
		},
		"the limit after a mirror's miss": {
			"docker.io/acme/train:2", "(Mirrors also failed: manifest unknown): toomanyrequests: slow down",
			protocol.EndBroken, "toomanyrequests.*Artifact Registry",
		},
		"another registry's limit": {
			"ghcr.io/acme/train:2", daemon + "toomanyrequests: quota exceeded",
			protocol.EndBroken, "cannot be pulled: .*toomanyrequests: quota exceeded$",
		},
	} {
		t.Run(name, func(t *testing.T) {
			docker := filepath.Join(t.TempDir(), "docker")
			require.NoError(t, os.WriteFile(docker, []byte("#!/bin/sh\necho \"$COMPLAINT\" >&2; exit 1\n"), 0o755))
			t.Setenv("COMPLAINT", c.complaint)

			end := ending.Of(engine(docker).pull(t.Context(), c.image, 0))
			assert.Equal(t, c.kind, end.Kind)
			assert.Regexp(t, "^the image "+c.image+" .*"+c.says, end.Message)
		})
	}
}
