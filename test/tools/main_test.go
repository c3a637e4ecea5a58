//go:build tools

// Package tools holds the tests that need other programs. `make check` installs them; a missing one is a failure.
package tools

import (
	"log"
	"os"
	"testing"
	"time"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	_ "mayfly.dev/mayfly/functions"
	"mayfly.dev/mayfly/test/harness"
)

// onlineEnv is the environment in which modules can be downloaded.
var onlineEnv = os.Environ()

func TestMain(m *testing.M) {
	if os.Getenv("FUNCTION_TARGET") != "" {
		// The test binary is then what Cloud Functions builds: the framework, and our package.
		log.Fatal(funcframework.StartHostPort("127.0.0.1", os.Getenv("PORT")))
	}
	harness.Limit = 8 * time.Minute // Some commands compile from a cold cache.
	harness.StayOffline()
	os.Exit(harness.Main(m, "mayfly"))
}

// shell runs a script that must succeed, with mayfly on its PATH and the local cloud's variables set.
func shell(c *harness.Cloud, script string) string {
	c.T.Helper()
	return c.Command("bash", "-euo", "pipefail", "-c", `PATH=$0:$PATH; eval "$(mayfly local env)"; `+script, harness.Binary("")).Expect(0).Stdout
}
