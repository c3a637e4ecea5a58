package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

const mostStepGrowth = 1.02

// BenchmarkStepTime runs one training loop in turns: saving where the agent does not look, and where it does.
func BenchmarkStepTime(b *testing.B) {
	c := harness.New(b)
	c.Env = append(c.Env, "MAYFLY_LOCAL_AGENT="+harness.Binary("mayfly-agent"))
	script, err := os.ReadFile("testdata/steps.py")
	require.NoError(b, err)
	c.Write("steps.py", string(script))

	steps, saves := map[string][]float64{}, map[string][]float64{}
	for turn := range 3 {
		for _, side := range []struct{ name, dir string }{{"without", "$TMPDIR"}, {"with", "$MAYFLY_CHECKPOINT_DIR"}} {
			id := fmt.Sprintf("%s-%d", side.name, turn)
			c.Submit(id, fmt.Sprintf("run: python $HOST/steps.py %s > $HOST/%s", side.dir, id))
			require.Equal(b, side.name == "with", c.Finish(id, 0).Checkpoint.Path != "", "a snapshot was taken")
			times := harness.Decode[struct{ Steps, Saves []float64 }](b, c.Read(id))
			steps[side.name], saves[side.name] = append(steps[side.name], times.Steps...), append(saves[side.name], times.Saves...)
		}
	}
	f := figures{}
	for name, times := range steps {
		var total float64
		for _, step := range times {
			total += step
		}
		slices.Sort(times)
		f["ms-mean-"+name], f["ms-median-"+name], f["ms-p99-"+name] = total/float64(len(times)), median(times), times[len(times)*99/100]
		f["ms-save-"+name] = median(saves[name])
	}
	assert.Less(b, f["ms-mean-with"], mostStepGrowth*f["ms-mean-without"])
	f.report(b)
}
