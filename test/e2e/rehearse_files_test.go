package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

type rehearsed struct {
	Ready         string
	Files, Result struct{ Answer, Detail string }
	LostFiles     []struct {
		Node                    int
		Directory, Path, Change string
		Expected                bool
	} `json:"lost_files"`
	Differences []struct{ Path, Change, Varies string }
	Undisturbed []string
}

func rehearse(c *harness.Cloud, job string, flags ...string) rehearsed {
	return harness.Decode[rehearsed](c.T, c.Do(append([]string{"rehearse", "--json", c.Write("job.yaml", job)}, flags...)...))
}

// untidy leaves files of every kind in its working directory, and on SIGTERM changes them once more.
const untidy = `
workdir: code
checkpoint: runs/ckpt
output: runs
setup: echo built > built; date +%s%N > stamp
run: |
  ` + commit + `
  if [ "$MAYFLY_ATTEMPT" = 2 ]; then commit step-20; sleep 600; fi
  trap 'rm rotated; echo 1 > late; exit' TERM
  echo changed > settings; echo built > built; touch touched
  mkdir __pycache__; echo 1 | tee __pycache__/a.pyc notes removed rotated; rm removed
  commit step-10
  while :; do sleep 600 & wait || true; done`

func TestRehearseListsTheFilesThatAreLost(t *testing.T) {
	t.Parallel()
	for notice, want := range map[string]string{
		"2m": "[{0 work late missing false} {0 work notes missing false} {0 work settings older false}]",
		"0s": "[{0 work notes missing false} {0 work rotated missing false} {0 work settings older false}]",
	} {
		t.Run(notice, func(t *testing.T) {
			c := newCloud(t)
			for _, name := range []string{"settings", "touched", "unchanged"} {
				c.Write("code/"+name, "uploaded")
			}
			report := rehearse(c, untidy, "--notice", notice)
			assert.Equal(t, want, fmt.Sprint(report.LostFiles))
			assert.Equal(t, "unknown no", report.Ready+" "+report.Files.Answer)
		})
	}
}

func TestRehearseExpectsToLoseAnUnfinishedSave(t *testing.T) {
	report := rehearse(newCloud(t), `
run: |
  `+commit+`
  if [ "$MAYFLY_ATTEMPT" = 2 ]; then commit step-20; sleep 600; fi
  trap 'cd "$MAYFLY_CHECKPOINT_DIR"; mkdir step-11; printf "PK\3\4" > step-11/model.pt; exit' TERM
  commit step-10
  while :; do sleep 600 & wait || true; done`)
	assert.Equal(t, "[{0 checkpoint step-11/model.pt missing true}]", fmt.Sprint(report.LostFiles))
	assert.Equal(t, "yes yes", report.Ready+" "+report.Files.Answer)
}

func TestRehearseLooksAtEveryNode(t *testing.T) {
	report := rehearse(newCloud(t), `
nodes: 2
run: |
  `+commit+`
  echo 1 > "notes-$MAYFLY_NODE_RANK"
  commit "step-${MAYFLY_ATTEMPT}0"
  sleep 600`)
	assert.Equal(t, "[{0 work notes-0 missing false} {1 work notes-1 missing false}]", fmt.Sprint(report.LostFiles))
}

// aroundACheckpoint runs some commands before its checkpoint, and others at its end. Only a rehearsal's first attempt waits between.
func aroundACheckpoint(first, last string) string {
	return `
run: |
  ` + commit + `
  if [ -z "$MAYFLY_RESUME_FROM" ]; then
    ` + first + `; commit step-10
    case $MAYFLY_JOB_ID in *undisturbed*) ;; *) sleep 600 ;; esac
  fi
  durable step-20; ` + last
}

func TestRehearseComparesTheResult(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		job, want string
		runs      int
	}{
		"loses only a log": {aroundACheckpoint("echo 1 > log", `echo 1 > "$MAYFLY_OUTPUT_DIR/model"`), "yes yes []", 1},
		"loses its best": {
			aroundACheckpoint("echo 1 > best", `cp best "$MAYFLY_OUTPUT_DIR" || true; date +%s%N > "$MAYFLY_OUTPUT_DIR/time"`),
			"no no [{best missing no} {time different yes}]", 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := rehearse(newCloud(t), test.job, "--finish")
			assert.Equal(t, test.want, fmt.Sprint(report.Ready, " ", report.Result.Answer, " ", report.Differences))
			assert.Len(t, report.Undisturbed, test.runs)
		})
	}
}
