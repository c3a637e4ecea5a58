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

func downloaded(c *harness.Cloud, args ...string) []string {
	c.T.Helper()
	return harness.Decode[struct{ Files []string }](c.T, c.Do(append([]string{"download", "--json"}, args...)...)).Files
}

func TestAScriptWithFixedDirectoriesResumes(t *testing.T) {
	t.Parallel()
	for name, layout := range map[string]struct {
		checkpoint, output string
		artifacts          []string
	}{
		"apart":       {"runs/ckpt", "out", []string{"model"}},
		"equal":       {"runs/ckpt", "runs/ckpt", []string{"kept", "model", "one/state"}},
		"output in":   {"runs/ckpt", "runs/ckpt/final", []string{"model"}},
		"output over": {"runs/ckpt", "runs", []string{"ckpt/kept", "ckpt/one/state", "model"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.Write("code/runs/ckpt/stale", "")
			c.Write("code/runs/ckpt/kept", "")
			c.Write("code/train.sh", commit+`
[ "$MAYFLY_CHECKPOINT_DIR" = "$PWD/`+layout.checkpoint+`" ] && [ "$MAYFLY_OUTPUT_DIR" = "$PWD/`+layout.output+`" ] && [ ! -L runs/ckpt ] || exit 9
if [ $# = 0 ]; then [ -e runs/ckpt/stale ] || exit 7; rm runs/ckpt/stale; durable one; echo started > "$HOST/trace"; sleep 600; fi
[ ! -e runs/ckpt/stale ] && [ -e runs/ckpt/kept ] || exit 8
printf '[%s]' "$(cat "$1/state")" "${@:2}"
touch `+layout.output+`/model`)
			c.Submit("job", `
workdir: code
checkpoint: `+layout.checkpoint+`
output: `+layout.output+`
resume_args: [$MAYFLY_RESUME_FROM, "a b; $(exit 1) '$HOME", 1e-5]
run: |
  bash train.sh  # The arguments must not land in this comment.
`)
			c.AwaitFile("trace", "started")
			c.Do("local", "preempt", "job", "--notice", "0s")
			c.Finish("job", succeeded)
			assert.Equal(t, "[one][a b; $(exit 1) '$HOME][1e-5]", c.Do("logs", "job"))
			assert.Equal(t, layout.artifacts, downloaded(c, "job", "got"))
		})
	}
}

func TestWhatIsInTheWayOfTheJobsDirectories(t *testing.T) {
	c := newCloud(t)
	c.Write("elsewhere/kept", "kept")
	c.Write("code/file", "")
	require.NoError(t, os.Symlink(filepath.Join(c.Dir, "elsewhere"), filepath.Join(c.Dir, "code", "runs")))
	c.Submit("link", "workdir: code\ncheckpoint: runs/ckpt\nrun: test ! -L runs && test -d runs/ckpt")
	c.Submit("file", "workdir: code\noutput: file/out\nrun: 'true'")

	assert.Contains(t, strings.Join(c.Finish("link", succeeded).Attempts[0].Warnings, ""), `the link "runs" is replaced`)
	assert.NoDirExists(t, filepath.Join(c.Dir, "elsewhere", "ckpt"))
	status := c.Finish("file", jobFailed)
	assert.Equal(t, "dependency", status.Reason)
	assert.Contains(t, status.Message, "the workdir has a file there")
}

func TestTheLogDirectoryAndWhatAFailureLeaves(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
retries: 1
run: |
  mkdir "$MAYFLY_LOG_DIR/tb"; echo early >> "$MAYFLY_LOG_DIR/tb/events"
  until [ -e "$HOST/go" ]; do sleep 0.05; done
  echo late >> "$MAYFLY_LOG_DIR/tb/events"
  echo "$MAYFLY_ATTEMPT" > "$MAYFLY_OUTPUT_DIR/debris"
  exit 1`)
	c.Until("the log is copied while the job runs", func() bool { return len(downloaded(c, "job", "live", "--log-dir")) > 0 })
	c.Expect(badInput, "download", "job", "got", "--partial")
	c.Write("go", "")
	assert.Empty(t, c.Finish("job", jobFailed).Artifacts)

	assert.Equal(t, []string{"1/tb/events", "2/tb/events"}, downloaded(c, "job", "logs", "--log-dir"))
	assert.Equal(t, "early\nlate\n", c.Read("logs/1/tb/events"))
	assert.Empty(t, c.Do("logs", "job"))

	assert.Contains(t, c.Expect(badInput, "download", "job", "got").Stderr, "--attempt 2 --partial")
	assert.Contains(t, c.Expect(badInput, "download", "job", "got", "--attempt", "1").Stderr, "add --partial")
	assert.Contains(t, c.Expect(badInput, "download", "job", "got", "--attempt", "3", "--partial").Stderr, "has had 2 attempts")
	c.Expect(badInput, "download", "job", "got", "--partial", "--log-dir")
	c.Do("download", "job", "first", "--attempt", "1", "--partial")
	c.Do("download", "job", "last", "--partial")
	assert.Equal(t, "1\n2\n", c.Read("first/debris")+c.Read("last/debris"))
}

func TestCheckpointsAreShownListedAndDownloaded(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", strings.Replace(resumable, "durable two", "durable two; sleep 1", 1))
	c.AwaitFile("trace", "started")
	c.Do("local", "preempt", "job", "--notice", "0s")
	c.Finish("job", succeeded)

	status := harness.Decode[struct {
		Age      float64 `json:"checkpoint_age_seconds"`
		Attempts []struct {
			Lost *float64 `json:"lost_seconds"`
		}
	}](t, c.Do("status", "--json", "job"))
	require.NotNil(t, status.Attempts[0].Lost)
	assert.Positive(t, *status.Attempts[0].Lost)
	assert.GreaterOrEqual(t, status.Age, *status.Attempts[0].Lost)
	assert.Nil(t, status.Attempts[1].Lost)
	assert.Regexp(t, `Checkpoint +two, .* saved .*; layout: committed\nWork lost +\w+ in attempt 1\n`, c.Do("status", "job"))

	type listed struct {
		Path    string
		Attempt int
	}
	assert.Equal(t, []listed{{"two", 1}, {"one", 1}}, harness.Decode[[]listed](t, c.Do("checkpoints", "job", "--json")))
	assert.Equal(t, []string{"two/state"}, downloaded(c, "job", "got", "--checkpoint", "latest"))
	c.Do("download", "job", "got", "--checkpoint", "one")
	assert.Equal(t, "one\ntwo\n", c.Read("got/one/state")+c.Read("got/two/state"))
	assert.Contains(t, c.Expect(badInput, "download", "job", "got", "--checkpoint", "one").Stderr, "never mixed")
	c.Expect(badInput, "download", "job", "got", "--checkpoint", "torn")
	c.Expect(badInput, "checkpoints", "nobody")

	damage(c, c.Status("job").Checkpoint.Prefix)
	assert.Contains(t, c.Expect(cloudTrouble, "download", "job", "bad", "--checkpoint", "two").Stderr, "is damaged")
	left, err := os.ReadDir(filepath.Join(c.Dir, "bad"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

// damage overwrites the content of a snapshot.
func damage(c *harness.Cloud, prefix string) {
	api := c.API()
	files := api.Names("$MAYFLY_DATA_BUCKET", prefix+"files/")
	require.NotEmpty(c.T, files)
	for _, name := range files {
		api.Put(name, "rot\n")
	}
}

func TestAJobThatNeverSavesIsStopped(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "up", "--stall-limit", "0s")
	c.Submit("job", gated)
	for attempt := 1; attempt <= 5; attempt++ {
		c.Await("job", "runs", func(s harness.Status) bool { return s.State == "running" && len(s.Attempts) == attempt })
		c.Do("local", "preempt", "job", "--notice", "0s")
	}
	status := c.Finish("job", cloudTrouble)
	assert.Equal(t, "preemptions", status.Reason)
	require.Len(t, status.Attempts, 5)
	assert.Contains(t, strings.Join(status.Attempts[2].Warnings, ""), "preempted 3 times with no new checkpoint")
}
