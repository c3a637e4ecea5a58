//go:build vm && linux

package vm

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/guest"
	"mayfly.dev/mayfly/test/harness"
)

// What systemd logs as it stops the agent, and once that has exited 0.
const (
	agentStopping  = "Stopping mayfly-agent.service"
	agentSucceeded = "mayfly-agent.service: Deactivated successfully"
)

// cloud is a local cloud whose VMs are emulated machines, with registries beside it.
type cloud struct {
	harness.API
	registry *registry
}

// newCloud gives each VM so many local SSDs, whatever its machine type. The agent is not deployed yet.
func newCloud(t *testing.T, ssds int) *cloud {
	buildImage(t)
	self, err := os.Executable()
	require.NoError(t, err)
	user := harness.NewInProcess(t)
	user.ServeWith(guest.Programs{Supervisor: []string{self, superviseArgument, image.dir, strconv.Itoa(ssds)}})
	c := &cloud{API: user.API()}
	c.registry = startRegistry(t, c.acceptsToken)
	t.Cleanup(c.registry.Close)
	t.Cleanup(func() {
		if t.Failed() {
			c.keepLogs()
		}
	})
	return c
}

// newDeployment is newCloud with the real agent.
func newDeployment(t *testing.T, ssds int) *cloud {
	c := newCloud(t, ssds)
	agent, err := os.ReadFile(harness.Binary("mayfly-agent"))
	require.NoError(t, err)
	c.deployAgent(string(agent), fmt.Sprintf("%x", sha256.Sum256(agent)))
	return c
}

// deployAgent does what Terraform does: it uploads the agent, and names it in the templates of machines without GPUs.
func (c *cloud) deployAgent(program, checksum string) {
	const templates = "/compute/v1/projects/$MAYFLY_PROJECT/global/instanceTemplates"
	url := c.Put("agents/"+checksum, program)
	for _, byFamily := range localcloud.Deployment().Templates {
		name, offered := byFamily["e2-standard"]
		if !offered {
			continue
		}
		template := &computepb.InstanceTemplate{}
		require.NoError(c.T, protojson.Unmarshal([]byte(c.OK(http.MethodGet, templates+"/"+name, "")), template))
		metadata := template.GetProperties().GetMetadata()
		metadata.Items = append(metadata.Items,
			&computepb.Items{Key: new("mayfly-agent-url"), Value: &url},
			&computepb.Items{Key: new("mayfly-agent-sha256"), Value: &checksum})
		c.OK(http.MethodDelete, templates+"/"+name, "")
		c.OK(http.MethodPost, templates, protojson.Format(template))
	}
}

// acceptsToken reports whether the cloud has given a token out.
func (c *cloud) acceptsToken(token string) bool {
	url := c.Vars["MAYFLY_LOCAL_ENDPOINT"] + "/storage/v1/b/" + c.Vars["MAYFLY_DATA_BUCKET"] + "/o?prefix=agents/"
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

// consoles returns the serial console of each VM that has been started, in the order of their launches.
func (c *cloud) consoles() (texts []string) {
	paths, _ := filepath.Glob(filepath.Join(c.Home, "local", "consoles", "*")) // The pattern is sound.
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(c.T, err)
		texts = append(texts, string(text))
	}
	return texts
}

// awaitConsole returns the console of a VM, counted from 1, once it shows some text. It fails if the VM ends without.
func (c *cloud) awaitConsole(vm int, text string) (console string) {
	c.T.Helper()
	c.Until(fmt.Sprintf("VM %d shows %q", vm, text), func() bool {
		if all := c.consoles(); len(all) >= vm {
			console = all[vm-1]
		}
		shown, ended := strings.Contains(console, text), strings.Contains(console, poweredOff) || strings.Contains(console, powerCut)
		require.True(c.T, shown || !ended, "VM %d ended before it showed %q", vm, text)
		return shown
	})
	return console
}

// bootOnlyOne lets the first VM boot, and no later one. That saves a boot that the test has no use for.
func (c *cloud) bootOnlyOne() {
	c.awaitConsole(1, "Starting startup-script.service")
	c.Do("local", "fault", "hold-boot")
}

// awaitEnd returns a job's status once an attempt has ended.
func (c *cloud) awaitEnd(id string, attempt int) harness.Status {
	c.T.Helper()
	return c.Await(id, fmt.Sprint("ends attempt ", attempt), func(s harness.Status) bool {
		return len(s.Attempts) >= attempt && s.Attempts[attempt-1].Outcome != ""
	})
}

// keepLogs stores the whole of the logs, of which the harness prints only the end.
func (c *cloud) keepLogs() {
	path := filepath.Join(filepath.Dir(image.dir), c.T.Name()+".log")
	require.NoError(c.T, os.WriteFile(path, []byte(c.Logs()), 0o644))
	c.T.Log("the consoles are in", path)
}
