package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

// threeResults writes each of its results once, and stalls after the second on its first attempt. Its best is the first.
const threeResults = `
run: |
  ` + commit + `
  done=$(cat "$MAYFLY_RESUME_FROM/state" 2>/dev/null || echo step-0)
  for n in $(seq $((${done#step-} + 1)) 3); do
    echo $n > "$MAYFLY_OUTPUT_DIR/result-$n"
    [ $n != 1 ] || echo step-1 > "$MAYFLY_CHECKPOINT_DIR/best"
    durable step-$n
    [ $n != 2 ] || { touch "$HOST/stalled-$MAYFLY_NODE_RANK"; sleep 600; }
  done
  cp "$MAYFLY_CHECKPOINT_DIR/$(cat "$MAYFLY_CHECKPOINT_DIR/best")/state" "$MAYFLY_OUTPUT_DIR/best"
`

func TestResultsAndTheBestCheckpointOutliveAPowerCut(t *testing.T) {
	t.Parallel()
	results := []string{"best", "result-1", "result-2", "result-3"}
	under := func(dir string) (paths []string) {
		for _, name := range results {
			paths = append(paths, dir+name)
		}
		return paths
	}
	for name, kind := range map[string]struct {
		keys, id string
		nodes    int
		want     []string
	}{
		"of a job":            {"", "job", 1, results},
		"in its own folders":  {"checkpoint: runs/ckpt\noutput: runs/out", "job", 1, results},
		"with keep: newest":   {"keep: newest", "job", 1, results},
		"of a task":           {"count: 1", "job.0", 1, results},
		"of a group, by node": {"nodes: 2", "job", 2, slices.Sorted(slices.Values(append(under("node-1/"), results...)))},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.Submit("job", kind.keys+threeResults)
			c.Until("it has stalled", func() bool { return c.Exists("stalled-0") && (kind.nodes == 1 || c.Exists("stalled-1")) })
			c.Do("local", "preempt", kind.id, "--notice", "0s")
			c.Finish("job", succeeded)
			assert.Equal(t, kind.want, downloaded(c, kind.id, "got"))
			assert.Equal(t, "step-1\n", c.Read("got/best"))
		})
	}
}

func TestAnotherJobStartsFromTheFinalStateWithNoOutput(t *testing.T) {
	c := newCloud(t)
	c.Submit("first", `run: cd "$MAYFLY_CHECKPOINT_DIR"; for n in 1 2 3; do mkdir save_$n; echo $n > save_$n/model; done; touch "$MAYFLY_OUTPUT_DIR/result"`)
	c.Submit("second", "after: [first]\nresume_from: first\nrun: echo ${MAYFLY_RESUME_FROM##*/} $(ls $MAYFLY_CHECKPOINT_DIR) and $(ls $MAYFLY_OUTPUT_DIR)")
	c.Finish("second", succeeded)
	assert.Equal(t, "save_3 save_1 save_2 save_3 and\n", c.Do("logs", "second"))
	assert.NotContains(t, c.Do("status", "first"), "unverified")

	c.Do("download", "first", "one", "--checkpoint", "save_1")
	c.Do("download", "first", "all", "--checkpoint", ".")
	assert.Equal(t, "1\n2\n", c.Read("one/save_1/model")+c.Read("one/save_2/model")+c.Read("all/save_2/model"))
	assert.Contains(t, c.Expect(badInput, "download", "first", "none", "--checkpoint", "save_4").Stderr, "no such checkpoint")
}

func TestASuccessorFetchesDuringTheNotice(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	c.Submit("job", "inputs: {data: "+api.Put("inputs/data", "as it was\n")+"}"+`
run: |
  `+commit+`
  [ "$MAYFLY_ATTEMPT" = 1 ] || exec cat data "$MAYFLY_CHECKPOINT_DIR"/*/state
  trap 'until [ -e "$HOST/go" ]; do sleep 0.05; done; commit two; exit' TERM
  durable one; touch "$HOST/started"
  sleep 600 & wait`)
	c.Await("job", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path == "one" && c.Exists("started") })
	c.Do("local", "preempt", "job", "--notice", "2m")
	c.AwaitLog("fetched ahead", 2)
	api.Put("inputs/data", "too late\n")
	c.Write("go", "")
	c.Finish("job", succeeded)
	assert.Equal(t, "as it was\none\ntwo\n", c.Do("logs", "job"))
}

func TestAFileThatAJobKeepsOpenIsSavedToItsLastLine(t *testing.T) {
	c := newCloud(t)
	c.Submit("job", `
run: |
  `+commit+`
  cd "$MAYFLY_OUTPUT_DIR"
  [ "$MAYFLY_ATTEMPT" = 1 ] || exec cat rows part-*
  exec 3>> rows; printf '1\n2\nhalf' >&3
  echo whole > part-1; exec 4> part-2; echo half >&4
  durable one; touch "$HOST/started"; sleep 600`)
	c.Until("it has saved", func() bool { return c.Exists("started") })
	c.Do("local", "preempt", "job", "--notice", "2m")
	c.Finish("job", succeeded)
	assert.Equal(t, "1 2 whole", strings.Join(strings.Fields(c.Do("logs", "job")), " "))
}
