//go:build tools

package tools

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

// lastRelease is the commit that deployments upgrade from.
const lastRelease = "e27d98e"

// buildLastRelease builds that commit's mayfly, which is also its agent, and its functions. It returns their folder.
// It uses the flags of the tests' other builds, so Google's clients are not compiled again.
var buildLastRelease = sync.OnceValues(func() (string, error) {
	dir := harness.Binary(lastRelease)
	if err := os.MkdirAll(filepath.Join(dir, "cmd", "functions"), 0o755); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, "cmd", "functions", "main.go"), []byte(functionsMain), 0o644); err != nil {
		return "", err
	}
	archive := filepath.Join(dir, "source.tar")
	if err := runIn(sample.Root(), "git", "archive", "--output", archive, lastRelease); err != nil {
		const advice = `the upgrade tests need commit %s in the history; in a shallow clone, run "git fetch --unshallow": %w`
		return "", fmt.Errorf(advice, lastRelease, err)
	}
	if err := runIn(dir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	err := runIn(dir, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/mayfly", "./cmd/functions")
	return filepath.Join(dir, "bin"), err
})

// functionsMain stands for the program that Cloud Functions builds around the functions.
const functionsMain = `package main

import (
	"log"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	_ "mayfly.dev/mayfly/functions"
)

func main() { log.Fatal(funcframework.StartHostPort("127.0.0.1", os.Getenv("PORT"))) }
`

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, onlineEnv // That release may need modules that this one has dropped.
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// oldDeployment is a local cloud whose functions and agents are those of the last release, until it is upgraded.
// Its methods from the harness run today's CLI.
type oldDeployment struct {
	harness.API
	bin       string
	functions []harness.Function
	upgraded  atomic.Bool
}

// deployLastRelease passes its flags to "local up".
func deployLastRelease(t *testing.T, flags ...string) *oldDeployment {
	bin, err := buildLastRelease()
	require.NoError(t, err)
	c := harness.New(t)
	c.Env = append(c.Env, "MAYFLY_LOCAL_AGENT="+filepath.Join(c.Dir, "agent"))
	c.Do(append([]string{"local", "up", "--sweep", "1s"}, flags...)...)

	d := &oldDeployment{API: c.API(), bin: bin}
	d.installAgent("old", filepath.Join(bin, "mayfly"))
	d.route("submit", "submit", "operator")
	d.route("watch", "hints")
	d.route("sweep", "sweep")
	return d
}

// installAgent chooses the agent of the VMs that boot from now on. Their jobs find its name in $AGENT.
func (d *oldDeployment) installAgent(name, program string) {
	script := d.Write("agent.new", fmt.Sprintf("#!/bin/sh\nAGENT=%s exec %q agent\n", name, program))
	require.NoError(d.T, os.Chmod(script, 0o755))
	require.NoError(d.T, os.Rename(script, filepath.Join(d.Dir, "agent")))
}

// route sends the topics' messages to the old function and, after the upgrade, to the local cloud's own.
func (d *oldDeployment) route(function string, topics ...string) {
	old := d.RunFunction(filepath.Join(d.bin, "functions"), function)
	d.functions = append(d.functions, old)
	current, err := url.Parse(d.Vars["MAYFLY_LOCAL_ENDPOINT"] + "/functions/local/" + function)
	require.NoError(d.T, err)

	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Host = &url.URL{Scheme: "http", Host: old.Address}, ""
			if d.upgraded.Load() {
				r.Out.URL = current
				r.Out.Header.Set("Authorization", "Bearer "+d.Vars["MAYFLY_LOCAL_TOKEN"])
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	d.T.Cleanup(front.Close)
	for _, topic := range topics {
		subscription := "/v1/projects/$MAYFLY_PROJECT/subscriptions/mayfly-local-" + topic
		d.OK(http.MethodDelete, subscription, "")
		d.OK(http.MethodPut, subscription, fmt.Sprintf(`{
			"topic": "projects/loopback/topics/mayfly-local-%s", "pushConfig": {"pushEndpoint": %q},
			"ackDeadlineSeconds": 330, "retryPolicy": {"minimumBackoff": "0.25s", "maximumBackoff": "2s"}}`, topic, front.URL))
	}
}

// upgrade does what "mayfly deploy" would: today's functions take over, and VMs that run keep their agent.
func (d *oldDeployment) upgrade() {
	for _, function := range d.functions {
		function.Kill()
	}
	d.installAgent("new", harness.Binary("mayfly"))
	d.upgraded.Store(true)
}

// oldCLI runs the last release's mayfly, checks its exit status, and returns its stdout.
func (d *oldDeployment) oldCLI(status int, args ...string) string {
	d.T.Helper()
	return d.Command(filepath.Join(d.bin, "mayfly"), args...).Expect(status).Stdout
}

// oldSubmit is the harness's Submit through the last release's mayfly.
func (d *oldDeployment) oldSubmit(id, document string) {
	d.T.Helper()
	d.oldCLI(0, "submit", "--id", id, "--env", "HOST="+d.Dir, d.Write(id+".yaml", document))
}
