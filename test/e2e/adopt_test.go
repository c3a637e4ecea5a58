package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStarterJobRunsAndItsIDCompletes(t *testing.T) {
	c := newUser(t)
	assert.Equal(t, ":36\n", c.Do("__complete", "status", ""), "no choices, and no files")
	assert.Empty(t, c.Logs(), "a Tab starts no cloud")

	c.Do("init")
	assert.Equal(t, "mayfly.yaml is valid.\n", c.Do("validate"))
	assert.Contains(t, c.Expect(2, "init").Stderr, "untouched")
	assert.Contains(t, c.Do("run", "--id", "first"), "Hello from first")
	assert.Equal(t, "first\tsucceeded\n:36\n", c.Do("__complete", "logs", "fi"))
	assert.Equal(t, ":36\n", c.Do("__complete", "logs", "other"))
	assert.Contains(t, c.Do("__complete", "run", "--gpu", ""), "H100:8\n")
	c.Write("completion.bash", c.Do("completion", "bash"))
	c.Command("bash", "-n", "completion.bash").Expect(0)

	c.Write("project/train.py", "")
	c.Write("project/requirements.txt", "")
	c.Do("init", "project/job.yaml")
	assert.Contains(t, c.Do("validate", "--json", "project/job.yaml"), `python3 train.py`)
}

func TestAReRunWithOtherValuesStartsNoSecondJob(t *testing.T) {
	c := newUser(t)
	c.Env = append(c.Env, "GITHUB_RUN_ID=", "GITHUB_ACTIONS=", "CI_PIPELINE_ID=8", "CI_JOB_NAME=train")
	c.Write("mayfly.yaml", "gpu: none\nrun: echo $TRY")
	assert.Equal(t, "1\n", c.Do("ci", "run", "--env", "TRY=1"))
	assert.Contains(t, c.Expect(2, "ci", "run", "--env", "TRY=2").Stderr, "a key of its own")
	assert.Equal(t, "2\n", c.Do("ci", "run", "--env", "TRY=2", "--key", "second"))
}

func TestFilesFromWindowsReachBashClean(t *testing.T) {
	c := newUser(t)
	c.Write("job.yaml", strings.ReplaceAll("\ufeffgpu: none\nrun: |\n  set -u\n  echo \"[$LR] [$NOTE]\"\n", "\n", "\r\n"))
	c.Write("ci.env", "\ufeffLR=1e-5\r\nNOTE='a $b'\r\n")
	assert.Equal(t, "[1e-5] [a $b]\n", c.Do("run", "job.yaml", "--env-file", "ci.env"))
	assert.Contains(t, c.Expect(2, "run", "job.yaml", "--env-file", "").Stderr, "--env-file is empty")
	assert.Contains(t, c.Expect(2, "run", "job.yaml", "--env-file", "lost.env").Stderr, "lost.env")
}
