//go:build tools

package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

// The tutorial's script sleeps in each step, so that a reader has time to preempt it. The test does not race that
// clock: its steps take no time, and an attempt that is going to be interrupted waits for that after a checkpoint.
const (
	tutorialSleep = "time.sleep(0.5)"
	tutorialPause = `import pause; pause.until_interrupted(step)`
	pauseModule   = `
import os, signal

def until_interrupted(step):
    job = os.environ.get("MAYFLY_JOB_ID", "").split("-")[0]
    attempt = os.environ.get("MAYFLY_ATTEMPT")
    if (job, attempt, step) in {("second", "1", 7), ("rehearsal", "1", 7), ("rehearsal", "2", 12)}:
        signal.pause()
`
)

// TestTheTutorial follows docs/tutorial.md in one shell. It saves each python block as train.py and runs each sh
// block. The lines of a text block must be in the output of the sh block before it.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(sample.Root(), "docs", "tutorial.md"))
	require.NoError(t, err)

	const separator = "=== next block ===\n"
	commands := "exec 2>&1\n"
	var shown []string // what the page shows as the output of each sh block
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		language, text := block[1], block[2]
		switch language {
		case "python":
			require.Contains(t, text, tutorialSleep)
			commands += saveAs("train.py", strings.Replace(text, tutorialSleep, tutorialPause, 1))
			commands += saveAs("pause.py", pauseModule)
		case "sh":
			commands += text + "echo -n '" + separator + "'\n"
			shown = append(shown, "")
		case "text":
			shown[len(shown)-1] += text
		default:
			t.Fatalf("the test cannot follow a block of %q", language)
		}
	}
	require.Contains(t, commands, "mayfly local preempt")

	user := harness.New(t)
	user.Env = append(user.Env, "PATH="+filepath.Dir(harness.Binary("mayfly"))+":"+os.Getenv("PATH"))
	printed := strings.Split(user.Command("bash", "-euo", "pipefail", "-c", commands).Expect(0).Stdout, separator)
	for i, text := range shown {
		for line := range strings.Lines(text) {
			if line != "...\n" {
				assert.Contains(t, printed[i], line)
			}
		}
	}
}

// saveAs returns a shell command that writes a file.
func saveAs(name, content string) string {
	return fmt.Sprintf("cat > %s <<'END_OF_FILE'\n%sEND_OF_FILE\n", name, content)
}
