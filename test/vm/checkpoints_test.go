//go:build vm && linux

package vm

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

// gate returns a URL whose GET waits until open is called.
func gate(t *testing.T) (url string, open func()) {
	opened := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-opened:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return strings.Replace(server.URL, "127.0.0.1", hostAddress, 1), func() { close(opened) }
}

// One job meets a power cut on its first VM, and the power button on its second.
func TestAPrivateContainerSavesThroughAPowerCutAndThePowerButton(t *testing.T) {
	c := newDeployment(t, 0)
	shuttingDown, announceShutdown := gate(t)
	c.Submit("train", `
gpu: none
image: `+privateImage+`
run: |
  cd "$MAYFLY_CHECKPOINT_DIR"
  save() { mkdir "$1"; cat /name > "$1/state"; touch "$1/.mayfly-commit"; }
  if [ "$MAYFLY_ATTEMPT" = 1 ]; then
    save first; mkdir torn; echo half > torn/state
  else
    trap 'echo noticed; wget -q -O - `+shuttingDown+`; save last; exit' TERM
    cat "$MAYFLY_RESUME_FROM/state"; echo " resumed"
  fi
  sleep 86400 & wait`)
	printed := func(text string) {
		c.Await("train", "prints "+text, func(s harness.Status) bool {
			return len(s.Attempts) == 2 && strings.Contains(c.Do("logs", "train", "--attempt", "2"), text)
		})
	}

	assert.Contains(t, c.awaitConsole(1, "the VM is ready"), "scratch is on the boot disk")
	c.Await("train", "saves", func(s harness.Status) bool { return s.Checkpoint.Path == "first" || len(s.Attempts) > 1 })
	c.Do("local", "preempt", "train", "--notice", "0s")
	assert.NotContains(t, c.awaitConsole(1, powerCut), agentStopping)

	c.awaitConsole(2, "the VM is ready")
	c.Do("local", "fault", "hold-boot")
	printed("resumed")
	noticed := c.VMPath("train")
	c.Do("local", "preempt", "train", "--notice", "2m")
	printed("noticed")
	// A delete presses the button, as the end of the notice would. The job saves only once systemd is stopping
	// the agent, so the save needs all that the unit keeps up for it.
	c.OK(http.MethodDelete, noticed, "")
	c.awaitConsole(2, agentStopping)
	announceShutdown()

	status := c.awaitEnd("train", 2)
	assert.Equal(t, []string{"preempted", "preempted"}, status.Outcomes()[:2])
	assert.Equal(t, "first", status.Attempts[1].Restored)
	assert.Contains(t, status.Attempts[1].Image, "/acme/private/train@sha256:")
	assert.Equal(t, privateImage+" resumed\nnoticed\n", c.Do("logs", "train", "--attempt", "2"))
	assert.Equal(t, "last", status.Checkpoint.Path)
	assert.Contains(t, c.awaitConsole(2, poweredOff), agentSucceeded)
}
