//go:build tools

package tools

import (
	"archive/zip"
	"debug/buildinfo"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

// buildpackMain stands for the main that the buildpack writes when a root file imports the framework.
const buildpackMain = `package main

import (
	"log"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	_ "mayfly.dev/mayfly"
)

func main() { log.Fatal(funcframework.StartHostPort("127.0.0.1", os.Getenv("PORT"))) }
`

func TestTheBundleBuildsAndServes(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("bundle", "one")
	c.Do("bundle", "two")
	for _, file := range []string{"source.zip", "mayfly-agent"} {
		assert.Empty(t, c.Command("cmp", "one/"+file, "two/"+file).Result().Stdout, "%s is reproducible", file)
	}

	agent, err := buildinfo.ReadFile(filepath.Join(c.Dir, "one", "mayfly-agent"))
	require.NoError(t, err)
	assert.Contains(t, agent.String(), "cloud.google.com/go/storage")
	assert.NotContains(t, agent.String(), "envoyproxy", "every VM downloads the agent, and gRPC's routing adds half to it")

	archive, err := zip.OpenReader(filepath.Join(c.Dir, "one", "source.zip"))
	require.NoError(t, err)
	defer archive.Close()
	atRoot, err := fs.Glob(archive, "*.*")
	require.NoError(t, err)
	assert.Equal(t, []string{"function.go", "go.mod", "go.sum"}, atRoot)
	for _, file := range archive.File {
		assert.NotRegexp(t, `_test\.go$|^cmd/|localcloud|/cli/`, file.Name)
	}
	require.NoError(t, os.CopyFS(filepath.Join(c.Dir, "source"), archive))
	assert.Contains(t, c.Read("source/function.go"), `_ "github.com/GoogleCloudPlatform/functions-framework-go/functions"`)
	assert.Regexp(t, `(?m)^go 1\.26\.0$`, c.Read("source/go.mod"))
	assert.NotContains(t, c.Read("source/go.mod"), "toolchain")

	c.Write("source/functions.local/app/main.go", buildpackMain)
	build := c.Command("sh", "-ec", "cd source; go mod tidy; go build -o ../function ./functions.local/app")
	build.Env = onlineEnv // Tidying may download modules.
	build.Expect(0)

	api := c.API()
	c.Do("local", "fault", "functions-down")
	for name, events := range map[string][]string{
		"submit": {"push-submit", "push-minimal", "push-dead-letter"},
		"watch":  {"push-gcs-finalize", "push-gcs-overwritten", "push-logsink-preempted"},
		"sweep":  {"push-scheduler-sweep"},
	} {
		post := api.StartFunction(filepath.Join(c.Dir, "function"), name)
		for _, event := range events {
			assert.Equal(t, http.StatusNoContent, post(string(sample.Google(t, event))), event)
		}
	}
	// The samples hold no job of ours, so what shows that they were read is their rejection.
	assert.Len(t, api.Names("$MAYFLY_CONTROL_BUCKET", "rejections/"), 3)
	assert.True(t, strings.HasPrefix(api.AwaitControl("last-sweep.json"), "{"))
}
