package e2e

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAJobThatDoesNothingStopsByDefault(t *testing.T) {
	c := newCloud(t)
	c.Do("local", "fault", "idle-gpus")
	c.Do("local", "fault", "idle-limit", "2s")
	spared := map[string]string{
		"prints":  `run: until [ -e "$HOST/go" ]; do echo alive; sleep 0.3; done`,
		"writes":  `run: until [ -e "$HOST/go" ]; do head -c 100000 /dev/zero > file; sleep 0.3; done`,
		"patient": "idle: never\ncount: 1\n" + `run: echo waiting; until [ -e "$HOST/go" ]; do sleep 1; done`,
	}
	for id, job := range spared {
		c.Submit(id, job)
	}
	silent := regexp.MustCompile(`Last output:? +([3-9]|\d\d)s ago`)
	c.Until("a task's silence shows", func() bool { return silent.MatchString(c.Do("status", "patient")) })
	assert.Regexp(t, silent, c.Do("status", "patient.0"))
	assert.Regexp(t, `Last output:? +\ds ago`, c.Do("status", "prints"))

	c.Submit("in-setup", "gpu: none\nsetup: sleep 3600\nrun: \"true\"")
	c.Submit("job", `retries: 2
run: |
  trap 'cd "$MAYFLY_CHECKPOINT_DIR"; mkdir last; touch last/weights last/.mayfly-commit; exit 0' TERM
  sleep 3600 & wait`)
	status := c.Finish("job", jobFailed)
	assert.Equal(t, "idle", status.Reason)
	assert.Contains(t, status.Message, `printed nothing, for 2s; if it waits on purpose, give it "idle: never"`)
	assert.Equal(t, []string{"stopped"}, status.Outcomes())
	assert.Equal(t, "last", status.Checkpoint.Path)
	assert.Equal(t, "idle", c.Finish("in-setup", jobFailed).Reason)
	c.Write("go", "")
	for id := range spared {
		c.Finish(id, succeeded)
	}
}
