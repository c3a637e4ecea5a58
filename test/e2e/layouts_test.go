package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// twoSteps leaves two numbered directories, fails, and says what its retry finds.
const twoSteps = `
cd "$MAYFLY_CHECKPOINT_DIR"
if [ "$MAYFLY_ATTEMPT" != 1 ]; then echo "from ${MAYFLY_RESUME_FROM##*/} among" $(ls -A); exit; fi
mkdir step-1 step-2; echo 1 > step-1/state; echo 2 > step-2/state
false
`

func TestAnUnknownLayoutIsSavedUnlessTheJobCommits(t *testing.T) {
	c := newCloud(t)
	c.Write("code/plain.sh", twoSteps)
	c.Write("code/commits.sh", twoSteps+"touch step-2/.mayfly-commit\n")

	c.Submit("plain", "retries: 1\nworkdir: code\nrun: sh -e plain.sh")
	c.Finish("plain", succeeded)
	assert.Equal(t, "from step-2 among step-1 step-2\n", c.Do("logs", "plain"))
	// It is verified only if the agent happened to look before the job failed.
	assert.Regexp(t, `Checkpoint +step-2\b`, c.Do("status", "plain"))

	c.Submit("commits", "retries: 1\nworkdir: code\nrun: sh -e commits.sh")
	status := c.Finish("commits", succeeded)
	assert.Equal(t, "from  among\n", c.Do("logs", "commits"))
	require.Len(t, status.Attempts[0].Warnings, 1)
	assert.Contains(t, status.Attempts[0].Warnings[0], "nothing in MAYFLY_CHECKPOINT_DIR was saved")
}

func TestWhatACrashLeavesIsUnverified(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `run: cd "$MAYFLY_CHECKPOINT_DIR"; echo half > state; exit 1`)
	c.Finish("job", 1)
	assert.Contains(t, c.Do("status", "job"), ". (unverified)")
	assert.Regexp(t, `"unverified": ?true`, c.Do("status", "--json", "job"))
	assert.Equal(t, []string{"state"}, downloaded(c, "job", "got", "--checkpoint", "latest"))
}

func TestNestedCheckpointsAreDownloadedSideBySide(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  cd "$MAYFLY_CHECKPOINT_DIR"
  for n in 1 2; do
    mkdir -p run/$n; echo $n > run/$n/state; touch run/$n/.mayfly-commit
    until [ -e run/$n/.mayfly-saved ]; do sleep 0.05; done
  done
`)
	c.Finish("job", succeeded)
	c.Do("download", "job", "got", "--checkpoint", "run/1")
	c.Do("download", "job", "got", "--checkpoint", "run/2")
	assert.Equal(t, "1\n2\n", c.Read("got/run/1/state")+c.Read("got/run/2/state"))
}

func TestACheckpointThatCannotBeSavedIsNamedWhileTheJobRuns(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  cd "$MAYFLY_CHECKPOINT_DIR"; sleep 0.2
  mkdir one; mkfifo one/pipe; touch one/.mayfly-commit
  sleep 600
`)
	status := c.Await("job", "has a warning", func(s harness.Status) bool { return len(s.Attempts) > 0 && len(s.Attempts[0].Warnings) > 0 })
	assert.Contains(t, status.Attempts[0].Warnings[0], `"one/pipe" is not a file`)
	c.Do("cancel", "job")
}

func TestAResumedAttemptThatSavesNothingIsWarned(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
retries: 2
run: |
  `+commit+`
  case $MAYFLY_ATTEMPT in
    1) commit step-1; false ;;
    2) false ;;
    3) cd "$MAYFLY_CHECKPOINT_DIR"; mkdir step-2; echo 2 > step-2/state ;;
  esac
`)
	status := c.Finish("job", succeeded)
	assert.Empty(t, status.Attempts[1].Warnings, "it wrote nothing")
	require.Len(t, status.Attempts[2].Warnings, 1)
	assert.Contains(t, status.Attempts[2].Warnings[0], `"step-2" is unfinished`)
}
