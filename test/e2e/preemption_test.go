package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// commit writes a checkpoint that holds its own name.
const commit = `commit() { mkdir "$MAYFLY_CHECKPOINT_DIR/$1"; echo "$1" > "$MAYFLY_CHECKPOINT_DIR/$1/state"; touch "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-commit"; }
  durable() { commit "$1"; until [ -e "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-saved" ]; do sleep 0.05; done; }`

// resumable saves two checkpoints and half of a third, then waits. A later attempt says what it was given.
const resumable = `
run: |
  ` + commit + `
  if [ "$MAYFLY_ATTEMPT" != 1 ]; then
    echo "resumed $(cat "$MAYFLY_RESUME_FROM/state") among $(cd "$MAYFLY_CHECKPOINT_DIR"; echo *)"
    exit
  fi
  durable one; durable two
  mkdir "$MAYFLY_CHECKPOINT_DIR/torn"; echo half > "$MAYFLY_CHECKPOINT_DIR/torn/state"
  trap 'echo signalled >> "$HOST/trace"' TERM
  set -m
  (sleep 600 & echo $! > "$HOST/daemon")
  echo started >> "$HOST/trace"
  sleep 600
`

func TestPreemptionWithNotice(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		// The saver is an orphan in a process group of its own, and outlives a shell that exits 0.
		c.Submit("noticed", `
run: |
  `+commit+`
  echo "$MAYFLY_CHECKPOINT_DIR" >> "$HOST/paths"
  if [ "$MAYFLY_ATTEMPT" = 2 ]; then
    echo "resumed $(cat "$MAYFLY_RESUME_FROM/state")" | tee -a "$HOST/trace" > "$MAYFLY_OUTPUT_DIR/result"
    exit
  fi
  touch "$MAYFLY_OUTPUT_DIR/early"
  save() { until [ -e "$HOST/go" ]; do sleep 0.05; done; commit last; echo saved >> "$HOST/trace"; exit; }
  trap 'exit 0' TERM
  set -m
  ( (set +e; trap save TERM; echo started >> "$HOST/trace"; while :; do sleep 600 & wait; done) & )
  sleep 600 & wait
`)
		c.AwaitFile("trace", "started")
		c.Do("local", "preempt", "noticed", "--notice", "2m")

		api := c.API()
		c.Until("the successor has booted", func() bool { return len(api.Names("$MAYFLY_DATA_BUCKET", "claims/noticed/")) == 2 })
		assert.Equal(t, []string{""}, c.Status("noticed").Outcomes(), "the successor waits while the first VM saves")
		c.Write("go", "")

		status := c.Finish("noticed", succeeded)
		assert.Equal(t, []string{"preempted", "succeeded"}, status.Outcomes())
		assert.Equal(t, "started\nsaved\nresumed last\n", c.Read("trace"))
		assert.NotEqual(t, status.Attempts[0].Zone, status.Attempts[1].Zone)
		paths := strings.Fields(c.Read("paths"))
		assert.Equal(t, paths[0], paths[1])
		assert.Equal(t, []string{"early", "result"}, harness.Decode[struct{ Files []string }](t, c.Do("download", "--json", "noticed", "out")).Files)
	})
}

func TestPowerCut(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("cut", resumable)
		c.AwaitFile("trace", "started")
		c.Do("local", "preempt", "cut", "--notice", "0s")

		assert.Equal(t, []string{"preempted", "succeeded"}, c.Finish("cut", succeeded).Outcomes())
		assert.Equal(t, "resumed two among one two\n", c.Do("logs", "cut", "--attempt", "2"))
		assert.Equal(t, "started\n", c.Read("trace"), "a power cut sends no signal")
		assert.False(t, harness.Alive(t, c.Read("daemon")), "a VM takes every descendant with it")
	})
}

// No event tells that the VM is gone, and its agent never gets to report.
func TestJobThatIgnoresTheNotice(t *testing.T) {
	underEachDriver(t, func(t *testing.T, c *harness.Cloud) {
		c.Submit("deaf", strings.Replace(gated, "run: |\n", "run: |\n  trap '' TERM\n", 1))
		c.AwaitFile("trace", "started 1")
		c.Do("local", "preempt", "deaf", "--notice", "1s")
		c.AwaitFile("trace", "started 2")
		c.Write("go", "")
		assert.Equal(t, []string{"preempted", "succeeded"}, c.Finish("deaf", succeeded).Outcomes())
	})
}

func TestDamagedCheckpointFallsBack(t *testing.T) {
	c := newCloud(t)
	c.Submit("damaged", resumable)
	status := c.Await("damaged", "has saved twice", func(s harness.Status) bool { return s.Checkpoint.Path == "two" })
	api := c.API()
	files := api.Names("$MAYFLY_DATA_BUCKET", status.Checkpoint.Prefix+"files/")
	require.Len(t, files, 2)
	api.Put(files[1], "twX\n")
	c.Do("local", "preempt", "damaged", "--notice", "0s")

	status = c.Finish("damaged", succeeded)
	assert.Equal(t, "resumed one among one\n", c.Do("logs", "damaged", "--attempt", "2"))
	require.Len(t, status.Attempts[1].Warnings, 1)
	assert.Contains(t, status.Attempts[1].Warnings[0], "checkpoint two is damaged")
}

func TestLostVMsAreBounded(t *testing.T) {
	c := newCloud(t)
	// The shell's parent is the agent, and without it the VM powers off.
	c.Submit("cursed", `run: kill -9 $PPID; sleep 600`)
	status := c.Finish("cursed", cloudTrouble)
	assert.Equal(t, "infrastructure", status.Reason)
	assert.Equal(t, []string{"lost", "lost", "lost", "lost"}, status.Outcomes())
	assert.Contains(t, status.Message, "powered itself off")
}

func TestJobsSurviveTheLocalCloud(t *testing.T) {
	t.Parallel()
	stops := map[string]func(*testing.T, *harness.Cloud){
		"down": func(t *testing.T, c *harness.Cloud) {
			c.Do("local", "down")
			assert.False(t, harness.Alive(t, c.Read("daemon")))
		},
		"kill": func(t *testing.T, c *harness.Cloud) {
			pid := harness.Decode[struct{ PID int }](t, c.Do("local", "up", "--json")).PID
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			c.Until("the VM has died with the cloud", func() bool { return !harness.Alive(t, c.Read("daemon")) })
		},
	}
	for name, stop := range stops {
		t.Run(name, func(t *testing.T) {
			c := newUser(t)
			c.Do("run", "--id", "done", "--", "sh", "-c", `echo kept | tee "$MAYFLY_OUTPUT_DIR/file"`)
			c.Submit("midway", resumable)
			c.AwaitFile("trace", "started")
			c.Do("local", "fault", "functions-down")
			c.API().Publish("", "id: unread\nrun: echo delivered")

			stop(t, c)
			c.Do("local", "up", "--sweep", "0s")
			assert.Equal(t, []string{"preempted", "succeeded"}, c.Finish("midway", succeeded).Outcomes())
			assert.Equal(t, "resumed two among one two\n", c.Do("logs", "midway", "--attempt", "2"))
			c.Finish("unread", succeeded)
			c.Do("download", "done", "out")
			assert.Equal(t, "kept\n", c.Read("out/file"))
		})
	}
}

func TestAShutdownThatReachesTheJobFirstIsNoSuccess(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  [ "$MAYFLY_ATTEMPT" = 1 ] || exit 0
  trap 'kill -TERM $PPID; exit 0' TERM
  kill -TERM $$
`)
	assert.Equal(t, []string{"lost", "succeeded"}, c.Finish("job", succeeded).Outcomes())
}

func TestAReportOverwrittenWithJunkWedgesNothing(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", gated)
	c.Await("job", "runs", func(s harness.Status) bool { return s.State == "running" })
	c.API().Put("signals/job/1/0.json", "junk")
	c.Do("local", "preempt", "job", "--notice", "0s")
	c.Write("go", "")
	c.Finish("job", succeeded)
}
