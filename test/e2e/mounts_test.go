package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

func TestMounts(t *testing.T) {
	c := newUser(t)
	api := c.API()
	images := strings.TrimSuffix(api.Put("images/a/cat", "cat\n"), "/a/cat")
	api.Put("images-old/dog", "dog\n")
	c.Write("code/data/big/sample", "")
	c.Submit("job", `
workdir: code
mounts: {data/big: `+images+`}
retries: 1
run: |
  echo $(ls data/big/) $(cat data/big/a/cat) $(stat -c %a data/big/a/cat)
  [ "$MAYFLY_ATTEMPT" = 2 ]`)
	c.Submit("typo", "run: 'true'\nmounts: {big: "+images+"z}")

	c.Finish("job", succeeded)
	assert.Equal(t, "a cat 444\na cat 444\n", c.Do("logs", "job"))
	status := c.Finish("typo", jobFailed)
	assert.Equal(t, "dependency", status.Reason)
	assert.Contains(t, status.Message, "mount big: "+images+"z")
}

// The real gcsfuse leaves a daemon among the agent's descendants.
func TestAMountsDaemonOutlivesEachAttempt(t *testing.T) {
	c := newUser(t)
	gcsfuse := c.Write("gcsfuse", "#!/bin/sh\necho \"$*\" >> "+c.Dir+"/mounted\nsleep 600 >/dev/null 2>&1 &\necho $! > "+c.Dir+"/daemon\n")
	agent := c.Write("agent", "#!/bin/sh\nMAYFLY_AGENT_GCSFUSE="+gcsfuse+" exec "+harness.Binary("mayfly")+" agent\n")
	require.NoError(t, os.Chmod(gcsfuse, 0o755))
	require.NoError(t, os.Chmod(agent, 0o755))
	c.Env = append(c.Env, "MAYFLY_LOCAL_AGENT="+agent)
	images := filepath.Dir(strings.TrimPrefix(c.API().Put("images/cat", ""), "gs://"))
	c.Submit("job", `
mounts: {big: gs://`+images+`/}
retries: 1
run: kill -0 "$(cat "$HOST/daemon")" && [ "$MAYFLY_ATTEMPT" = 2 ]`)

	c.Finish("job", succeeded)
	assert.Regexp(t, `^--implicit-dirs -o ro -o allow_other --only-dir=images `+filepath.Dir(images)+` /\S+\n$`, c.Read("mounted"))
	assert.False(t, harness.Alive(t, c.Read("daemon")), "it goes with the VM")
}
