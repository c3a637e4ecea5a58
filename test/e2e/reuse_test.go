package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func TestARetryOnTheSameVMRestoresFromItsDisk(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		keys, afterSaving string
		rot               bool
	}{
		"when the stored copy would not do":  {rot: true},
		"also from the job's own directory":  {keys: "checkpoint: runs/ckpt", rot: true},
		"unless a file was changed in place": {afterSaving: `echo eno > one/state`},
		"unless it was deleted":              {afterSaving: `rm -r one`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.Submit("job", test.keys+`
retries: 1
run: |
  `+commit+`
  cd "$MAYFLY_CHECKPOINT_DIR"
  [ -z "$MAYFLY_RESUME_FROM" ] || exec echo $(cat one/state) among $(ls . one)
  durable one; mkdir torn; touch torn/state
  until [ -e "$HOST/go" ]; do sleep 0.05; done
  `+test.afterSaving+`
  exit 1`)
			status := c.Await("job", "has saved", func(s harness.Status) bool { return s.Checkpoint.Path == "one" })
			if test.rot {
				damage(c, status.Checkpoint.Prefix)
			}
			c.Write("go", "")
			c.Finish("job", succeeded)
			assert.Equal(t, "one among .: one one: state\n", c.Do("logs", "job"))
			assert.Equal(t, 1, c.API().VMsRequested())
		})
	}
}
