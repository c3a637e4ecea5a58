package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/retention"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/harness"
)

// jobsData lists what jobs have in the data bucket, but for Mayfly's own bookkeeping.
func jobsData(c *harness.Cloud) (names []string) {
	for _, folder := range []string{"workdirs/", "logs/", "logdirs/", "checkpoints/", "artifacts/"} {
		names = append(names, c.API().Names("$MAYFLY_DATA_BUCKET", folder)...)
	}
	return names
}

func TestAClientsDataIsRemoved(t *testing.T) {
	c := newCloud(t)
	c.Write("code/train.sh", commit+`
durable one; echo trained; mkdir "$MAYFLY_OUTPUT_DIR/empty"; echo weights > "$MAYFLY_OUTPUT_DIR/model"`)
	const acme = "workdir: code\nlabels: {client: acme}\n"
	c.Submit("train", acme+"run: bash train.sh")
	c.Submit("eval", acme+"after: train\ninputs: {in: \"job:train\"}\n"+gated)
	c.Finish("train", succeeded)
	c.AwaitFile("trace", "started")
	report := harness.Decode[retention.Report](t, c.Do("storage", "--by", "label:client", "--json"))
	assert.Equal(t, "acme", report.Rows[0].Group)
	assert.EqualValues(t, len("weights\n"), report.Total.Kinds.Artifacts)

	before := jobsData(c)
	assert.Contains(t, c.Expect(badInput, "rm", "train", "eval", "--yes").Stderr, `"eval" is still `)
	assert.Contains(t, c.Expect(badInput, "rm", "train").Stderr, "add --yes")
	assert.Contains(t, c.Do("rm", "train", "--dry-run"), "8 B of artifacts for eval")
	assert.Contains(t, c.Expect(succeeded, "rm", "--older-than", "1d", "--yes").Stderr, "nothing is removed")
	assert.Subset(t, jobsData(c), before)

	cost := c.Status("train").CostUSD
	assert.Contains(t, c.Expect(succeeded, "rm", "--label", "client=acme", "--yes").Stderr, "not over yet: eval")
	assert.Regexp(t, `Data +removed .*kept: artifacts for eval, code for eval`, c.Do("status", "train"))
	assert.Contains(t, c.Expect(badInput, "logs", "train").Stderr, "were removed")
	assert.Contains(t, c.Expect(badInput, "run", c.Write("job.yaml", "run: 'true'\nresume_from: train")).Stderr, "have been removed")
	c.Write("go", "")
	c.Finish("eval", succeeded)
	c.Do("retry", "eval", "--fresh")
	c.Finish("eval.r2", succeeded)

	c.Do("rm", "eval", "eval.r2", "--yes")
	assert.Empty(t, jobsData(c))
	assert.Empty(t, harness.Decode[retention.Report](t, c.Do("storage", "--json")).Rows)
	assert.Contains(t, c.Expect(badInput, "retry", "train", "--fresh").Stderr, "its code has been removed")
	assert.Contains(t, c.Expect(badInput, "run", "--id", "train", "--", "true").Stderr, "belongs to a different job")
	assert.Contains(t, c.Do("cost"), "train")
	assert.InDelta(t, cost, c.Status("train").CostUSD, 0)

	c.Submit("again", acme+"run: bash train.sh")
	c.Finish("again", succeeded)
}

func TestAFreshRetryNeedsOnlyTheLatestRunOfItsAfter(t *testing.T) {
	c := newCloud(t)
	c.Submit("prep", "run: echo $MAYFLY_JOB_ID > $MAYFLY_OUTPUT_DIR/x")
	c.Submit("train", "count: 2\nafter: prep\ninputs: {in: \"job:prep\"}\nrun: cat in/x")
	c.Finish("train", succeeded)
	c.Finish("prep", succeeded)
	c.Do("rm", "prep", "train", "--yes")
	assert.Contains(t, c.Expect(badInput, "retry", "train.1", "--fresh").Stderr, "first retry that job")
	c.Do("retry", "prep", "--fresh")
	c.Do("retry", "train.1", "--fresh")
	c.Finish("train.1.r2", succeeded)
	assert.Equal(t, "prep.r2\n", c.Do("logs", "train.1.r2"))
}

func TestRetainRemovesAnArrayByItself(t *testing.T) {
	c := newCloud(t)
	c.Submit("kept", "run: echo kept")
	c.Submit("sweep", "count: 2\nretain: 1s\nrun: echo result | tee $MAYFLY_OUTPUT_DIR/result")
	c.Finish("kept", succeeded)
	c.Finish("sweep", succeeded)
	c.Until("the array's data is gone", func() bool {
		return !slices.ContainsFunc(jobsData(c), func(name string) bool { return strings.Contains(name, "/sweep.") })
	})
	assert.Regexp(t, `Data +removed`, c.Do("status", "sweep.1"))
	assert.Contains(t, c.Expect(badInput, "download", "sweep", "out").Stderr, "were removed")
	assert.Equal(t, "kept\n", c.Do("logs", "kept"))
}

func TestCodeThatIsAboutToBeDeletedIsUploadedAgain(t *testing.T) {
	c := newCloud(t)
	c.Write("code/train.sh", "true")
	const file = "workdir: code\nrun: bash train.sh"
	c.Submit("first", file)
	c.Finish("first", succeeded)

	// As a removal leaves it that has condemned the code, and then stands still.
	api := c.API()
	code := api.Names("$MAYFLY_DATA_BUCKET", "workdirs/")[0]
	object := harness.Decode[struct{ Generation string }](t, api.OK(http.MethodGet, "/storage/v1/b/$MAYFLY_DATA_BUCKET/o/"+url.PathEscape(code), ""))
	api.OK(http.MethodPost, "/upload/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o?uploadType=media&name="+protocol.CondemnedName(code),
		`{"version":1,"generation":`+object.Generation+`}`)

	byAddress := "run: bash train.sh\nworkdir: gs://" + api.Vars["MAYFLY_DATA_BUCKET"] + "/" + code
	assert.Contains(t, c.Expect(badInput, "run", c.Write("job.yaml", byAddress)).Stderr, "its code has been removed")
	c.Submit("second", file)
	c.Finish("second", succeeded)
}
