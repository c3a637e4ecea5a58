// Package bench measures the built programs against the local cloud, and fails where they miss a target.
package bench

import (
	"os"
	"testing"
	"time"

	"mayfly.dev/mayfly/test/harness"
)

// repeats is how often a short measurement is taken. Each benchmark runs once, as most take too long to repeat.
const repeats = 5

func TestMain(m *testing.M) {
	harness.Limit = 10 * time.Minute // For a thousand jobs on a busy machine.
	os.Exit(harness.Main(m, "mayfly", "mayfly-agent", "./test/bench/function"))
}
